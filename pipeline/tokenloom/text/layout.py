"""How a model spells pre-tokens: the steps that follow the split, and the decoder that undoes them.

Counts know nothing of this, which is why one count serves every model.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.config.schema import ModelConfig
from tokenloom.errors import UserError
from tokenloom.text.byte_level import to_bytes
from tokenloom.text.parts import (
    BYTE_LEVEL,
    METASPACE,
    Step,
    pieces,
    split_step,
    unchain,
    word_splitter,
)
from tokenloom.text.pipeline import TextPipeline
from tokenloom.text.superwords import loosened

# A word that began with ## would be read as the continuation of the one before it.
HASH_GUARD = "#(?=#)"
# WordPiece makes one unknown token of a long word, so for SaGe the split cuts those first.
LONGEST_SAGE_WORD = 128
_LENGTH_GUARD = split_step(rf"[\s\S]{{1,{LONGEST_SAGE_WORD}}}")

STORED_AS = {
    **dict.fromkeys(("bpe", "superbpe", "parity_bpe", "char", "byte"), "BPE"),
    **dict.fromkeys(("unigram", "pathpiece"), "Unigram"),
    **dict.fromkeys(("wordpiece", "sage"), "WordPiece"),
    "word": "WordLevel",
}
"""The model of `tokenizer.json` that holds each method's result."""
_ONLY_ALPHABET = {
    "wordpiece": "chars",
    "word": "chars",
    "char": "chars",
    "sage": "bytes",
    "byte": "bytes",
}


@dataclass(frozen=True)
class Layout:
    splits: tuple[Step, ...]
    decoders: tuple[Step, ...]
    on_bytes: bool
    byte_fallback: bool
    # What the added steps do to a counted word: write its spaces as ▁, or put ▁ before it.
    spaces: Literal["kept", "replaced", "prefixed"] = "kept"
    continuation_prefix: str = ""
    end_of_word_suffix: str = ""

    @property
    def covers_all_text(self) -> bool:
        return self.on_bytes or self.byte_fallback

    @property
    def writes_metaspace(self) -> bool:
        return any(METASPACE in str(step) for step in self.decoders)


def model_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    """The `model` keys that describe a `tokenizer.json`."""
    model, name = spec["model"], spec["model"]["type"].lower()
    if name not in ("bpe", "unigram", "wordpiece"):
        raise UserError(f"The base is a {model['type']} model. Use a BPE, Unigram or WordPiece.")
    splits = unchain(spec["pre_tokenizer"], "pretokenizers")
    on_bytes = any(step["type"] == "ByteLevel" for step in splits)
    return {
        "name": "sage" if name == "wordpiece" and on_bytes else name,
        "alphabet": "bytes" if on_bytes else "chars",
        "byte_fallback": on_bytes or model.get("byte_fallback", False),
        "max_word_length": min(model.get("max_input_chars_per_word", 100), 4096),
    }


def plan_layout(
    pipeline: TextPipeline, model: ModelConfig, base: Mapping[str, Any] | None
) -> Layout:
    """`base` is the `tokenizer.json` whose split `pipeline` has, if there is one."""
    on_bytes, wordpiece = model.alphabet == "bytes", model.name == "wordpiece"
    fallback = model.byte_fallback and not on_bytes and model.name not in ("wordpiece", "word")
    if (only := _ONLY_ALPHABET.get(model.name, model.alphabet)) != model.alphabet:
        units = "bytes" if only == "bytes" else "characters"
        raise UserError(f"{model.name} is built from {units}. Use model.alphabet={only}.")
    if model.name == "superbpe":
        pipeline = loosened(pipeline)
    if base and _same_spelling(model, model_of(base)):
        return Layout(
            pipeline.splits,
            unchain(base["decoder"], "decoders"),
            on_bytes,
            fallback,
            continuation_prefix=base["model"].get("continuing_subword_prefix") or "",
            end_of_word_suffix=base["model"].get("end_of_word_suffix") or "",
        )
    splits = pipeline.splits if on_bytes else pipeline.unmapped_splits
    if splits is None:
        raise UserError(
            "The base's split works on bytes only. "
            "Use model.alphabet=bytes, or choose a pre_tokenizer too."
        )

    spaces: Literal["kept", "replaced", "prefixed"] = "kept"
    drops_spaces = not {" ", METASPACE} & set(_spell("a b", pipeline.normalizers, splits))
    if pipeline.split_name == "metaspace":
        spaces, splits = "replaced", (*splits, _metaspace("never"))
    elif drops_spaces and not wordpiece and not pipeline.maps_bytes:
        spaces, splits = "prefixed", (*splits, _metaspace("always"))  # else words would fuse
    if wordpiece and "##" in " ".join(pieces(word_splitter([], splits), "##")):
        splits = (*splits, split_step(HASH_GUARD))
    spelt = _spell("a b", pipeline.normalizers, splits)
    if on_bytes and not pipeline.maps_bytes:
        splits = (*splits, BYTE_LEVEL)
    if model.name == "sage":
        splits = (*splits, _LENGTH_GUARD)

    if wordpiece and drops_spaces:
        decoders: list[Step] = [{"type": "WordPiece", "prefix": "##", "cleanup": False}]
    else:
        decoders = _joining_decoders(spelt, on_bytes=on_bytes, fallback=fallback)
        if wordpiece:  # its stock decoder would add spaces to those that the split keeps
            decoders.insert(0, replace_step({"Regex": r"\A##"}, ""))
    return Layout(splits, tuple(decoders), on_bytes, fallback, spaces, "##" if wordpiece else "")


def _same_spelling(model: ModelConfig, base: Mapping[str, Any]) -> bool:
    return (model.name, model.alphabet) == (base["name"], base["alphabet"]) and (
        model.alphabet == "bytes" or model.byte_fallback == base["byte_fallback"]
    )


def _spell(text: str, normalizers: tuple[Step, ...], splits: tuple[Step, ...]) -> str:
    spelt = "".join(pieces(word_splitter(normalizers, splits), text))
    mapped = any(step["type"] == "ByteLevel" for step in splits)
    return to_bytes(spelt).decode() if mapped else spelt


def _joining_decoders(spelt: str, *, on_bytes: bool, fallback: bool) -> list[Step]:
    """Undo what made `spelt` of the text "a b"."""
    spaces = [replace_step({"String": METASPACE}, " ")] if METASPACE in spelt else []
    if on_bytes:
        decoders = [BYTE_LEVEL, *spaces]
    else:
        decoders = [*spaces, *([{"type": "ByteFallback"}] if fallback else []), {"type": "Fuse"}]
    if spelt.startswith((" ", METASPACE)):
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return decoders


def _metaspace(prepend: str) -> Step:
    return {
        "type": "Metaspace",
        "replacement": METASPACE,
        "prepend_scheme": prepend,
        "split": False,
    }


def replace_step(pattern: Mapping[str, str], content: str) -> Step:
    return {"type": "Replace", "pattern": dict(pattern), "content": content}
