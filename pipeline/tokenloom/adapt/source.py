"""A pretrained tokenizer with the settings that an adapted folder must carry on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.adapt.change import Change
from tokenloom.errors import UserError
from tokenloom.protocol.chat import Chat
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.saving import tokenizer_config, write_files

TEMPLATE_SETTINGS = ("response_template", "response_schema", "chat_control_tokens")
"""These describe one chat template, and go when it goes."""
# The other keys of a tokenizer_config.json name old files or ids, or steer a model's own class.
_SETTINGS = (
    *TEMPLATE_SETTINGS,
    "processor_class",
    "truncation_side",
    "pad_token_type_id",
    "clean_up_tokenization_spaces",
    "split_special_tokens",
    "sanitize_control_tokens",
)
# A model's own class invents a token for each of these roles unless it is told that there is none.
_NO_ROLES = dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"))


@dataclass(frozen=True)
class Source:
    tokenizer: Pretrained
    settings: Mapping[str, Any]
    """What its `tokenizer_config.json` says besides."""


@dataclass(frozen=True)
class Made:
    """What a command has made of the base's tokenizer."""

    change: Change
    settings: Mapping[str, Any]
    chat: Chat | None = None
    """The template, if it was chosen in this run."""

    @property
    def source(self) -> Source:
        return Source(self.change.tokenizer, self.settings)


def open_source(tokenizer: Pretrained, files: Files | None) -> Source:
    """A tokenizer that was given as a Python object has no `files`."""
    stored = (files and files.read_json("tokenizer_config.json")) or {}
    if files and stored.get("auto_map"):
        raise UserError(
            f"{files.name} has a tokenizer with remote code (auto_map in tokenizer_config.json), "
            "which is never run. Use a version of it that transformers loads by itself."
        )
    return Source(tokenizer, {key: stored[key] for key in _SETTINGS if key in stored})


def same_pipeline(old: Pretrained, new: Pretrained) -> bool:
    steps = all(old.spec[part] == new.spec[part] for part in ("normalizer", "pre_tokenizer"))
    return steps and old.spec["model"]["type"] == new.spec["model"]["type"]


def new_specials(old: Pretrained, new: Pretrained) -> list[str]:
    known = {token["content"] for token in old.spec["added_tokens"]}
    return [token["content"] for token in new.spec["added_tokens"] if token["content"] not in known]


def write_source(folder: Path, source: Source) -> None:
    tokenizer = source.tokenizer
    settings = {
        "model_input_names": tokenizer.input_names,
        "model_max_length": tokenizer.max_length,
        "padding_side": tokenizer.padding_side,
        **source.settings,
    }
    config = _NO_ROLES | tokenizer_config(tokenizer.spec, tokenizer.roles, settings)
    write_files(folder, tokenizer.spec, config, tokenizer.templates)
