"""The table of methods."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from pkgutil import resolve_name

from tokenloom.config.schema import LimitsConfig, ModelConfig
from tokenloom.tokenizer.layout import layout_of, require_subwords
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.method import Method

_DECLARATIONS = (
    "bpe:BPE",
    "wordpiece:WORDPIECE",
    "unigram:UNIGRAM",
    "likelihood_wordpiece:LIKELIHOOD_WORDPIECE",
    "suffix_bpe:SUFFIX_BPE",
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


def unused_keys(
    model: ModelConfig, base: TokenizerSpec | None, stated: Collection[str]
) -> list[str]:
    """A note on the keys that do nothing for the method. `stated` ones may have their defaults."""
    chosen = METHODS[model.name]
    unset = vars(type(model)()) | (model_keys_of(base) if base else {})

    def given(names: Iterable[str]) -> str:
        differing = (n for n in names if getattr(model, n) != unset[n] or f"model.{n}" in stated)
        return " and ".join(f"model.{name}" for name in differing)

    used, notes = {key.name for key in fields(chosen.keys)}, []
    for method in METHODS.values():
        if keys := given(key.name for key in fields(method.keys) if key.name not in used):
            notes.append(f"Only {method.name} uses {keys}.")
        used |= {key.name for key in fields(method.keys)}  # a variant shares its method's keys
    if chosen.fixed_size and (keys := given(vars(LimitsConfig()))):
        notes.append(f"model={chosen.name} learns nothing, so it has no use for {keys}.")
    no_fallback = model.alphabet == "bytes" or chosen.stored_as in ("WordPiece", "WordLevel")
    if (no_fallback or chosen.end_of_word) and "model.byte_fallback" in stated:
        notes.append(f"model.byte_fallback does nothing for {chosen.name} on {model.alphabet}.")
    return notes
