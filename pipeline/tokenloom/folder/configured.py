"""Read and write a pretrained tokenizer with the settings that an adapted folder carries on."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.errors import UserError
from tokenloom.folder.verify import added_since, altered_by_loading
from tokenloom.pretrained.config import ConfigJson
from tokenloom.runtime.child import Child
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.files import Files, tokenizer_config, write_files
from tokenloom.tokenizer.layout import require_subwords
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.renumbering import with_every_id

# A model's own class invents a token for each of these roles unless it is told that there is none.
_NO_ROLES = dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"))


@dataclass(frozen=True)
class ConfiguredTokenizer(LoadedTokenizer):
    """A tokenizer that can be adapted: its model lists every id, and it needs no remote code."""


def with_settings(tokenizer: LoadedTokenizer, files: Files | None) -> ConfiguredTokenizer:
    """Refuse a tokenizer that can't be adapted, and list every id in its model's vocabulary.

    One that was given as a Python object has no `files`.
    """
    require_subwords(tokenizer.spec)
    stored = (files and files.read_json("tokenizer_config.json")) or {}
    if files and stored.get("auto_map"):
        raise UserError(
            f"{files.name} has a tokenizer with remote code (auto_map in tokenizer_config.json), "
            "which is never run. Use a version of it that transformers loads by itself."
        )
    spec = with_every_id(tokenizer.spec)
    whole = replace(tokenizer, spec=spec, size=spec.model.size)
    return ConfiguredTokenizer(**vars(whole))


def write_configured(folder: Path, tokenizer: ConfiguredTokenizer) -> None:
    """Write the files that `AutoTokenizer` reads."""
    settings = {
        "model_input_names": tokenizer.input_names,
        "model_max_length": tokenizer.max_length,
        "padding_side": tokenizer.padding_side,
        **tokenizer.settings,
    }
    config = _NO_ROLES | tokenizer_config(tokenizer.spec, tokenizer.roles, settings, tokenizer)
    write_files(folder, tokenizer.spec, config, tokenizer.templates)


def check_loadable(
    old: LoadedTokenizer, new: ConfiguredTokenizer, model_config: ConfigJson, remedy: str
) -> None:
    """Refuse, before the work, a tokenizer that `AutoTokenizer` would alter beside its model.

    For some model types, such as qwen2, transformers rebuilds the pipeline whatever the files say.
    `remedy` is for a pipeline that is not the base's.
    """
    specials = [text for text in added_since(old.spec, new.spec) if not text.isascii()]
    if same_pipeline := old.spec.has_pipeline_of(new.spec):
        if not specials:
            return
        remedy = "Write the special tokens in ASCII."
    with tempfile.TemporaryDirectory() as scratch, Child() as child:
        write_configured(Path(scratch), new)
        write_json(Path(scratch, "config.json"), model_config)
        found = child.call(altered_by_loading, Path(scratch), specials, same_pipeline)
    if found:
        raise UserError(
            f"Beside a {model_config.get('model_type')} model AutoTokenizer builds a {found[0]}, "
            f"which would treat {found[1]!r} unlike the new tokenizer.json.\n{remedy}"
        )
