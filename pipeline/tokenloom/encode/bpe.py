"""Applies a BPE's merges to words as `tokenizers` does: the lowest rank first, then the leftmost.

The ranks of a word's pairs are the leaves of a tree in which each node is the least of BLOCK below
it. Most words need one block, which the processor searches at once, and a long word costs little
more for each merge.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tokenloom.encode.pairs import ABSENT, MOST_VALUES, empty_table, look_up, store
from tokenloom.encode.trie import NO_ID, Trie, build_trie, fallback_ids, id_of, write_fallback
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel, prefetch
from tokenloom.scan.automata import STARTS_PIECE
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import (
    BLOCK,
    POINTS,
    Bytes,
    Integers,
    decode,
    find_in_block,
    least_of_block,
    local_integers,
    pointer,
)
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, is_mapped, to_bytes
from tokenloom.tokenizer.model import Model

_ID_BITS = 21
_BLOCK_BITS = BLOCK.bit_length() - 1
_MOST_LEVELS = 8


class Merges(NamedTuple):
    slots: Integers  # from a pair to its rank
    joined: np.ndarray  # by rank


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
        return _merged(self._merges, ids, lengths), lengths


def index_merges(rows: np.ndarray) -> Merges:
    """Each row, in order of rank, has the left id, the right id and the id that they make."""
    rows = rows.astype(np.int64).reshape(-1, 3)
    if len(rows) >= MOST_VALUES or rows.max(initial=0) >= (1 << _ID_BITS) - 1:
        raise NotNative("the vocabulary is too large")
    merges = Merges(empty_table(2 * len(rows) + 1), rows[:, 2].astype(np.int32))
    _fill(merges.slots, rows[:, 0] << _ID_BITS | rows[:, 1])
    return merges


def apply_merges(
    merges: Merges, symbols: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From words end to end and the length of each, to the same in tokens."""
    lengths = lengths.astype(np.int32)
    return _merged(merges, symbols.astype(np.int32), lengths).copy(), lengths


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


def _merged(merges: Merges, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Merge in place, and return the part of `ids` that is then in use."""
    longest = int(lengths.max(initial=0))
    ranks = np.empty(2 * longest + _MOST_LEVELS * BLOCK, np.int32)
    after, before = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.int32)
    return ids[: _merge_words(merges, ids, lengths, ranks, after, before)]


@borrowing_kernel
def _fill(slots: Integers, keys: Integers) -> None:
    for rank in range(len(keys)):
        store(pointer(slots), len(slots) - 1, keys[rank], rank)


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


@borrowing_kernel
def _merge_words(
    merges: Merges,
    symbols: np.ndarray,
    lengths: np.ndarray,
    tree: np.ndarray,
    following: np.ndarray,
    preceding: np.ndarray,
) -> int:
    ids, ranks, after, before = (
        pointer(symbols),
        pointer(tree),
        pointer(following),
        pointer(preceding),
    )
    slots, mask, levels = pointer(merges.slots), len(merges.slots) - 1, local_integers(_MOST_LEVELS)
    first = written = 0
    for word in range(len(lengths)):
        length = np.int64(lengths[word])
        for at in range(length - 1):
            ranks[at] = _rank(slots, mask, ids[first + at], ids[first + at + 1])
            prefetch(merges.joined, ranks[at])
        for at in range(length):
            after[at], before[at] = at + 1, at - 1
        top = _build_levels(ranks, max(length - 1, 0), levels)

        while True:
            at, best = 0, least_of_block(ranks, levels[top])
            if best == ABSENT:
                break
            for level in range(top, -1, -1):
                at = at * BLOCK + find_in_block(ranks, levels[level] + at * BLOCK, best)
            left, gone = np.int64(before[at]), np.int64(after[at])
            right = after[gone]
            ids[first + at] = token = pointer(merges.joined)[best]
            after[at], before[right], ranks[gone] = right, at, ABSENT
            ranks[at] = _rank(slots, mask, token, ids[first + right]) if right < length else ABSENT
            if left >= 0:
                ranks[left] = _rank(slots, mask, ids[first + left], token)
            for level in range(top):
                below, above = levels[level], levels[level + 1]
                left, at, gone = max(left, 0) >> _BLOCK_BITS, at >> _BLOCK_BITS, gone >> _BLOCK_BITS
                ranks[above + at] = least_of_block(ranks, below + at * BLOCK)
                if left != at:
                    ranks[above + left] = least_of_block(ranks, below + left * BLOCK)
                if gone != at:
                    ranks[above + gone] = least_of_block(ranks, below + gone * BLOCK)

        at, begun = 0, written
        while at < length:
            ids[written], written, at = ids[first + at], written + 1, after[at]
        lengths[word], first = written - begun, first + length
    return written


@borrowing_inline
def _rank(slots: np.ndarray, mask: int, left: int, right: int) -> int:
    return look_up(slots, mask, np.int64(left) << _ID_BITS | right)


@borrowing_inline
def _build_levels(ranks: np.ndarray, leaves: int, levels: np.ndarray) -> int:
    """Pad the leaves and put the tree above them. Returns the top; `levels` gets their starts."""
    top = levels[0] = 0
    while True:
        for at in range(BLOCK):
            ranks[levels[top] + leaves + at] = ABSENT
        blocks = (leaves >> _BLOCK_BITS) + 1
        if blocks == 1:
            return top
        levels[top + 1] = levels[top] + blocks * BLOCK
        for block in range(blocks):
            ranks[levels[top + 1] + block] = least_of_block(ranks, levels[top] + block * BLOCK)
        top, leaves = top + 1, blocks
