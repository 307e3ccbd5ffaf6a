"""Steps as `tokenizer.json` writes them, and tokenizers made of nothing but such steps."""

import json
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

Step = dict[str, Any]

METASPACE = "▁"
BYTE_LEVEL: Step = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def split_step(pattern: str) -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def chain(steps: Sequence[Step], plural: str) -> Step | None:
    """One step for all of `steps`. `plural` is the field in which a Sequence lists them."""
    if len(steps) > 1:
        return {"type": "Sequence", plural: list(steps)}
    return steps[0] if steps else None


def unchain(step: Step | None, plural: str) -> tuple[Step, ...]:
    if step is None:
        return ()
    if step["type"] == "Sequence":
        return tuple(leaf for inner in step[plural] for leaf in unchain(inner, plural))
    return (step,)


def word_splitter(normalizers: Sequence[Step], splits: Sequence[Step]) -> Tokenizer:
    """A tokenizer with these steps and no vocabulary."""
    spec = {
        "normalizer": chain(normalizers, "normalizers"),
        "pre_tokenizer": chain(splits, "pretokenizers"),
        "model": {"type": "WordLevel", "vocab": {}, "unk_token": ""},
    }
    return Tokenizer.from_str(json.dumps(spec))


def pieces(splitter: Tokenizer, text: str) -> list[str]:
    """The pre-tokens of `text`."""
    if splitter.normalizer is not None:
        text = splitter.normalizer.normalize_str(text)
    if splitter.pre_tokenizer is None:
        return [text]
    return [piece for piece, _ in splitter.pre_tokenizer.pre_tokenize_str(text)]
