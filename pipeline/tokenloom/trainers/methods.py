"""The table of methods."""

from dataclasses import fields
from pkgutil import resolve_name

from tokenloom.config.schema import ModelConfig
from tokenloom.tokenizer.layout import layout_of, require_subwords
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.method import Method

_DECLARATIONS = (
    "bpe:BPE",
    "wordpiece:WORDPIECE",
    "unigram:UNIGRAM",
    "superbpe:SUPERBPE",
    "parity_bpe:PARITY_BPE",
    "pathpiece:PATHPIECE",
    "sage:SAGE",
    "baselines:WORD",
    "baselines:CHAR",
    "baselines:BYTE",
)
METHODS: dict[str, Method[ModelConfig]] = {
    method.name: method for method in (resolve_name(f"{__package__}.{d}") for d in _DECLARATIONS)
}


def model_keys_of(base: TokenizerSpec) -> dict[str, object]:
    """The `model.*` that describe a tokenizer. Its method is the first that stores its kind."""
    require_subwords(base)
    layout = layout_of(base)
    alphabet = "bytes" if layout.on_bytes else "chars"
    name = next(
        method.name
        for method in METHODS.values()
        if method.stored_as == base.model.kind and method.only_alphabet in (None, alphabet)
    )
    keys: dict[str, object] = {"name": name, "alphabet": alphabet}
    if base.model.max_word_length is not None:
        keys["max_word_length"] = min(base.model.max_word_length, 4096)
    return keys | {"byte_fallback": layout.covers_all_text}


def unused_keys(model: ModelConfig, base: TokenizerSpec | None) -> list[str]:
    """A note for each other method whose own keys were set."""
    used = {key.name for key in fields(METHODS[model.name].keys)}
    unset = vars(type(model)()) | (model_keys_of(base) if base else {})
    notes = []
    for method in METHODS.values():
        own = (key.name for key in fields(method.keys) if key.name not in used)
        if given := [f"model.{name}" for name in own if getattr(model, name) != unset[name]]:
            notes.append(f"Only {method.name} uses {' and '.join(given)}.")
    return notes
