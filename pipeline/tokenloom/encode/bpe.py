"""Encodes words with a BPE as `tokenizers` does: it writes their symbols, and merges those."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tokenloom.encode.merges import apply_merges, index_merges
from tokenloom.encode.trie import NO_ID, Trie, build_trie, fallback_ids, id_of, write_fallback
from tokenloom.runtime.kernels import borrowing_kernel
from tokenloom.scan.automata import STARTS_PIECE
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import (
    POINTS,
    Bytes,
    Integers,
    decode,
    pointer,
)
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, is_mapped, to_bytes
from tokenloom.tokenizer.model import Model


class _Alphabet(NamedTuple):
    """The ids of single symbols, by byte or by code point, and what becomes of the others."""

    inner: np.ndarray
    final: np.ndarray  # at the end of a word
    fallback: np.ndarray
    on_bytes: bool
    unknown: int
    fuses_unknowns: bool


class BpeEncoder:
    def __init__(self, model: Model, *, on_bytes: bool) -> None:
        ids = model.vocabulary
        if model.prefix or model.dropout or (model.byte_fallback and (on_bytes or model.suffix)):
            raise NotNative("the BPE has dropout, a prefix, or byte fallback beside other marks")
        inner = _symbol_ids(model, "", on_bytes)
        final = _symbol_ids(model, model.suffix, on_bytes) if model.suffix else inner
        unknown = NO_ID if model.unknown_id is None else model.unknown_id
        self._alphabet = _Alphabet(
            inner, final, fallback_ids(model), on_bytes, unknown, model.fuse_unk
        )
        self._whole = build_trie(ids, on_bytes=on_bytes) if model.ignore_merges else None
        rows = ((ids[left], ids[right], ids[left + right]) for left, right in model.merges)
        self._merges = index_merges(np.fromiter(chain.from_iterable(rows), np.int64))

    def encode(self, text: Bytes, spans: Integers) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words `text[start:stop]` end to end, and how many each word has."""
        sizes = spans[:, 1] - spans[:, 0]
        ids, lengths = np.empty(sizes.sum(), np.int32), np.empty(len(spans), np.int32)
        whole = np.full(len(spans), NO_ID, np.int32)
        if self._whole:
            _whole_words(self._whole, text, spans, whole)
        _write_symbols(self._alphabet, text, spans, whole, ids, lengths)
        return apply_merges(self._merges, ids, lengths)


def uncrossed_pairs(model: Model, *, on_bytes: bool) -> Bytes | None:
    """By two bytes, STARTS_PIECE where no merge can cross between them. None if that isn't sure.

    Cutting there changes no id, and gives a text that has no split words for the cache to keep.
    """
    covers = NO_ID not in (_symbol_ids(model, "", True) if on_bytes else fallback_ids(model))
    merged = {left + right for left, right in model.merges}
    others = {*FALLBACK_TOKENS, *(t for t, index in model.entries if index == model.unknown_id)}
    if model.ignore_merges or model.suffix or not covers:
        return None
    if not others.isdisjoint(chain.from_iterable(model.merges)):
        return None
    tokens = map(to_bytes, filter(is_mapped, merged)) if on_bytes else map(str.encode, merged)
    data = np.frombuffer(b"\xff".join(tokens), np.uint8)
    cuts = np.full((256, 256), STARTS_PIECE, np.uint8)
    cuts[data[:-1], data[1:]] = cuts[:, 0x80:0xC0] = 0
    return cuts


def _symbol_ids(model: Model, suffix: str, on_bytes: bool) -> np.ndarray:
    ids = model.vocabulary
    if on_bytes:
        return np.array([ids.get(CHAR_OF_BYTE[b] + suffix, NO_ID) for b in range(256)], np.int32)
    table = np.full(POINTS, NO_ID, np.int32)
    symbols = {
        ord(token[0]): index for token, index in ids.items() if token and token[1:] == suffix
    }
    table[list(symbols)] = list(symbols.values())
    return table


@borrowing_kernel
def _whole_words(trie: Trie, text: Bytes, spans: Integers, ids: np.ndarray) -> None:
    for word in range(len(spans)):
        ids[word] = id_of(trie, pointer(text), spans[word, 0], spans[word, 1])


@borrowing_kernel
def _write_symbols(
    alphabet: _Alphabet,
    text: Bytes,
    spans: Integers,
    whole: np.ndarray,
    symbols: np.ndarray,
    lengths: np.ndarray,
) -> None:
    data, ids, used = pointer(text), pointer(symbols), 0
    for word in range(len(spans)):
        first, at, stop, waiting = used, spans[word, 0], spans[word, 1], False
        if whole[word] != NO_ID:
            ids[used], used, at = whole[word], used + 1, stop
        while at < stop:
            point, size = (np.int64(data[at]), 1) if alphabet.on_bytes else decode(data, at)
            start, at = at, at + size
            found = pointer(alphabet.inner)[point] if at < stop else pointer(alphabet.final)[point]
            if found != NO_ID:
                if waiting:  # the library writes an unknown token late, even after fallback bytes
                    ids[used], used, waiting = alphabet.unknown, used + 1, False
                ids[used], used = found, used + 1
                continue
            grown = write_fallback(pointer(alphabet.fallback), data, start, at, ids, used)
            if grown > used:
                used = grown
            elif alphabet.unknown != NO_ID:
                if waiting and not alphabet.fuses_unknowns:
                    ids[used], used = alphabet.unknown, used + 1
                waiting = True
        if waiting:
            ids[used], used = alphabet.unknown, used + 1
        lengths[word] = used - first
