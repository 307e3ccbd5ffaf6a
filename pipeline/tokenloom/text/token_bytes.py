"""The text that each token of a `tokenizer.json` stands for, whatever its model's spelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.text.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, to_bytes
from tokenloom.text.parts import METASPACE, unchain

Kind = Literal["piece", "fallback", "added", "special"]

_FALLBACK_BYTES = {token: bytes([byte]) for byte, token in enumerate(FALLBACK_TOKENS)}
_MAPPED = frozenset(CHAR_OF_BYTE.values())


@dataclass(frozen=True, slots=True)
class Token:
    spelling: str
    """As `tokenizer.json` writes it."""
    data: bytes
    """Its UTF-8, which may hold part of a character. A word's start is a leading space."""
    kind: Kind


def vocabulary_of(spec: Mapping[str, Any]) -> dict[str, int]:
    """The model's own entries, without the added tokens that stand outside it."""
    entries = spec["model"]["vocab"]
    if isinstance(entries, list):
        return {piece: index for index, (piece, _) in enumerate(entries)}
    return dict(entries)


def maps_bytes(spec: Mapping[str, Any]) -> bool:
    steps = unchain(spec["pre_tokenizer"], "pretokenizers")
    steps += unchain(spec["normalizer"], "normalizers")
    return any(step["type"] == "ByteLevel" for step in steps)


def tokens_of(spec: Mapping[str, Any]) -> dict[int, Token]:
    """By id, in order. The ids may have gaps."""
    model, on_bytes = spec["model"], maps_bytes(spec)
    prefix = model.get("continuing_subword_prefix") or ""
    suffix = model.get("end_of_word_suffix") or ""
    metaspace = any(METASPACE in str(spec[part]) for part in ("normalizer", "pre_tokenizer"))
    # Where the split keeps spaces, a piece that begins a word needs none put before it.
    spaced = bool(prefix) and " " not in model["vocab"] and not (on_bytes or metaspace)

    def piece(spelling: str) -> Token:
        if model.get("byte_fallback") and spelling in _FALLBACK_BYTES:
            return Token(spelling, _FALLBACK_BYTES[spelling], "fallback")
        continues = bool(prefix) and spelling.startswith(prefix) and spelling != prefix
        text = spelling.removeprefix(prefix) if continues else spelling
        ends = bool(suffix) and text.endswith(suffix)
        text = text.removesuffix(suffix) if ends else text
        data = to_bytes(text) if on_bytes and _MAPPED.issuperset(text) else text.encode()
        if metaspace:
            data = data.replace(METASPACE.encode(), b" ")
        return Token(spelling, b" " * (spaced and not continues) + data + b" " * ends, "piece")

    entries = model["vocab"]
    if isinstance(entries, list):  # a Unigram may list one piece twice
        tokens = {index: piece(spelling) for index, (spelling, _) in enumerate(entries)}
    else:
        tokens = {index: piece(spelling) for spelling, index in entries.items()}
    for added in spec["added_tokens"]:
        text = added["content"]
        tokens[added["id"]] = Token(text, text.encode(), "special" if added["special"] else "added")
    return dict(sorted(tokens.items()))


def unknown_id(spec: Mapping[str, Any]) -> int | None:
    """The id that the model itself gives to text that it can't spell."""
    model = spec["model"]
    if model["type"] == "Unigram":
        return model["unk_id"]
    return model["vocab"].get(model.get("unk_token"))
