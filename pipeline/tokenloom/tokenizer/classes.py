"""A model's own tokenizer class in transformers, such as Whisper's, and what it was set to."""

import copy
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer, models

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

PLAIN_CLASS = "PreTrainedTokenizerFast"
TEMPLATE_SETTINGS = ("response_template", "response_schema", "chat_control_tokens")
"""These describe one chat template, and go when it goes."""
# The other keys of a tokenizer_config.json name old files or ids, or are options of a class.
_SETTINGS = (
    *TEMPLATE_SETTINGS,
    "processor_class",
    "truncation_side",
    "pad_token_type_id",
    "clean_up_tokenization_spaces",
    "split_special_tokens",
    "sanitize_control_tokens",
)
_SIDE_FILES = ("normalizer_file",)
_TEXTS = {"A": 2**32 - 2, "B": 2**32 - 1}


@dataclass(frozen=True)
class TokenizerClass:
    """Such a class takes the vocabulary from `tokenizer.json`, and builds the rest itself."""

    name: str
    takes: tuple[str, ...]
    """The names of its options, such as `src_lang`."""
    options: Mapping[str, object]
    """Those that are not at their defaults."""
    roles: tuple[str, ...]
    """The roles, such as `mask_token`, for which it invents a token unless it is given one."""
    files: Mapping[str, bytes]
    """What it reads beside the vocabulary, such as Whisper's English spellings."""
    wrappings: Mapping[str, str]
    """See `wrappings_of`."""


def is_rebuilt(loaded: "PreTrainedTokenizerFast") -> bool:
    """Whether it is of a model's own class."""
    from transformers import PreTrainedTokenizerFast

    return type(loaded) is not PreTrainedTokenizerFast


def class_of(loaded: "PreTrainedTokenizerFast") -> TokenizerClass | None:
    """None for the plain class, and for one that is no part of transformers."""
    kind = type(loaded)
    if not is_rebuilt(loaded) or not kind.__module__.startswith("transformers."):
        return None
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(kind.__init__).parameters.items()
        if parameter.default is not parameter.empty and not name.startswith("_")
    }
    given = ("vocab", "merges", "_file", "_token", "_tokens")
    takes = tuple(name for name in defaults if not name.endswith(given) and name not in _SETTINGS)
    values = {name: getattr(loaded, name, loaded.init_kwargs.get(name)) for name in takes}
    options = {name: v for name, v in values.items() if _is_plain(v) and v != defaults[name]}
    # Here None means true. Given true, transformers 4 would look for a SentencePiece model.
    if options.get("add_prefix_space") and defaults["add_prefix_space"] is None:
        del options["add_prefix_space"]
    paths = {key: loaded.init_kwargs.get(key) for key in _SIDE_FILES}
    return TokenizerClass(
        name=kind.__name__,
        takes=takes,
        options=options,
        roles=tuple(name for name in defaults if name in loaded.SPECIAL_TOKENS_ATTRIBUTES),
        files={
            kind.vocab_files_names[key]: Path(path).read_bytes()
            for key, path in paths.items()
            if path and key in kind.vocab_files_names and Path(path).is_file()
        },
        wrappings=wrappings_of(loaded),
    )


def settings_of(loaded: "PreTrainedTokenizerFast") -> dict[str, object]:
    """The keys of its `tokenizer_config.json` that hold for any class and any vocabulary."""
    stored = {key: loaded.init_kwargs[key] for key in _SETTINGS if key in loaded.init_kwargs}
    # A program may have set them since loading.
    now = {key: value for key in _SETTINGS if (value := getattr(loaded, key, None))}
    if now.get("truncation_side") == "right" and "truncation_side" not in stored:
        del now["truncation_side"]
    return stored | now


def wrappings_of(loaded: "PreTrainedTokenizerFast") -> dict[str, str]:
    """The tokens that it puts around texts: under "" as it is set, and under trials of options."""
    backend = loaded.backend_tokenizer
    found, processor = {"": wrapping_text(backend)}, backend.post_processor
    if hasattr(loaded, "set_prefix_tokens"):  # Whisper finds a language's id by counting
        with suppress(TypeError, ValueError):  # where the vocabulary lacks its tokens
            copy.copy(loaded).set_prefix_tokens(language="de", task="translate")
            found["language and task"] = wrapping_text(backend)
        backend.post_processor = processor
    return found


def wrapping_text(backend: Tokenizer) -> str:
    """What becomes of a text A and of a pair, as `[CLS] A [SEP], [CLS] A [SEP] B:1 [SEP]:1`."""
    stand_in = Tokenizer(models.WordLevel(_TEXTS, "A"))
    if backend.post_processor is not None:
        stand_in.post_processor = backend.post_processor
    names = {index: name for name, index in _TEXTS.items()}
    return ", ".join(
        " ".join(
            f"{names.get(index) or backend.id_to_token(index)}{f':{kind}' if kind else ''}"
            for index, kind in zip(each.ids, each.type_ids, strict=True)
        )
        for each in (stand_in.encode("A"), stand_in.encode("A", "B"))
    )


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
