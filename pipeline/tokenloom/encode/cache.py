"""A cache of pre-tokens' ids, of a fixed size, through which a scanned text becomes ids.

A text takes three steps. The first copies the ids of the words that the cache has, and leaves a
*hole* for each other word and each separator. Then the model encodes the new words, each once.
The last step copies the ids again, fills the holes, and keeps the new words' ids.

Two slots share a line of the processor's cache, and a word can be only in the two of its line. A
slot has a key, as in `counts/word_table.py`, and a value whose top byte tells its kind:

    0 to 15     the number of bytes of ids that fill the rest of the value
    _IN_ARENA   the value has the place and the size of the ids in the arena
    _AWAITED    the value has the word's number among the text's new words

The key of a long word is a hash of 120 bits, with seeds that each process draws at random.
"""

import secrets
from collections.abc import Callable, Sequence

import numpy as np

from tokenloom.counts.word_table import (
    LONG_TAG,
    SHORT_BYTES,
    STRETCH,
    TAG_SHIFT,
    list_starts,
    short_key,
    short_keys,
)
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel, prefetch
from tokenloom.scan.text import (
    DOCUMENT_END,
    MAX_CHARACTER_BYTES,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    Text,
    folded_product,
    load8,
    move_bytes,
    pointer,
    store8,
)

EncodeWords = Callable[[Bytes, Integers], tuple[np.ndarray, np.ndarray]]
NO_TOKEN = -1

_LOW, _HIGH, _FIRST, _SECOND = range(4)
_SLOT, _LINE = 4, 8
_LINE_BITS = 19
_ARENA_BYTES = 32 << 20
CACHE_BYTES = (64 << _LINE_BITS) + _ARENA_BYTES

_IN_ARENA, _AWAITED = 0x40, 0x41
_BELOW_TAG = (1 << TAG_SHIFT) - 1
_SLACK = 64  # so that short copies needn't stop at the byte
_EVENT = -1

_STARTS, _LOWS, _HIGHS, _HOMES = range(0, 4 * STRETCH, STRETCH)
_SEEDS = np.array([secrets.randbits(63) for _ in range(4)])
_SEED_LOW, _SEED_HIGH = 0x2D358DCCFE6C78A5, 0x4B33A962D4FDC5A3


class WordCache:
    """It is for one thread, and gives ids as unsigned integers of `width` bytes."""

    def __init__(self, encode_words: EncodeWords, dropped: Sequence[bytes], width: int) -> None:
        self._encode_words, self._dropped, self._width = encode_words, short_keys(dropped), width
        room = np.zeros((_LINE << _LINE_BITS) + _LINE, np.int64)
        self._slots = room[-room.ctypes.data // 8 % _LINE :][: _LINE << _LINE_BITS]
        self._arena, self._arena_used = np.empty(_ARENA_BYTES + _SLACK, np.uint8), 0
        self._scratch = np.empty(4 * STRETCH, np.int64)
        self._known, self._lists = np.empty(0, np.uint8), np.empty((3, 0, 2), np.int64)

    def encode(
        self, text: Text, marks: Bytes, opening: int, closing: int
    ) -> tuple[np.ndarray, Integers]:
        """The ids, and where each document's end. `opening` and `closing` go around each."""
        if self._arena_used > 0.9 * _ARENA_BYTES:
            self._slots[:], self._arena_used = 0, 0
        data, width, cache = text.data, self._width, (self._slots, self._arena)
        if len(data) > len(self._lists[0]):  # kept, as fresh pages cost more than filling them
            self._known = np.empty(2 * len(data) * width, np.uint8)
            self._lists = np.empty((3, 2 * len(data), 2), np.int64)  # only the starts are touched
        known, (holes, spans, keys) = self._known, self._lists
        gaps, new = _copy_known(
            data, marks, *cache, self._dropped, _SEEDS, self._scratch, known, holes, spans, keys
        )
        ids, lengths = self._encode_words(data, spans[:new])
        fresh = np.empty(len(ids) + _SLACK, f"<u{width}")
        fresh[: len(ids)] = ids
        edges = np.zeros(new + 1, np.int64)
        np.cumsum(lengths * width, out=edges[1:])
        self._arena_used = _keep(*cache, self._arena_used, keys[:new], fresh.view(np.uint8), edges)

        result = np.empty((len(data) + len(text.events)) * width, np.uint8)
        ends = np.empty(len(text.events), np.int64)
        filling = holes[:gaps], fresh.view(np.uint8), edges, text.events
        size, documents = _fill(known, *filling, opening, closing, width, result, ends)
        return result[:size].view(fresh.dtype), ends[:documents]


@borrowing_kernel
def _copy_known(
    text: Bytes,
    marks: Bytes,
    slots: Integers,
    arena: Bytes,
    dropped: Integers,
    seeds: Integers,
    scratch: Integers,
    known: Bytes,
    holes: Integers,
    spans: Integers,
    keys: Integers,
) -> tuple[int, int]:
    """Write ids to `known`. Returns the number of holes, and that of new words.

    A hole has its place in `known`, and a new word's number or _EVENT.
    """
    data, table, work, out = pointer(text), pointer(slots), pointer(scratch), pointer(known)
    start, searched, end = 0, 1, len(text) - PADDING
    written = gaps = new = 0
    while start < end:
        words, searched = list_starts(pointer(marks), start, searched, end, work)
        while work[_STARTS + words] > end:  # the padding is marked too
            words -= 1
        for word in range(words):
            at = work[_STARTS + word]
            size = work[_STARTS + word + 1] - at
            low, high = short_key(data, at, size)
            if size > SHORT_BYTES:
                low, high = _long_key(data, at, size, pointer(seeds))
            line = _line_of(low, high)
            work[_LOWS + word], work[_HIGHS + word], work[_HOMES + word] = low, high, line
            prefetch(slots, line)

        for word in range(words):
            low, high, line = work[_LOWS + word], work[_HIGHS + word], work[_HOMES + word]
            slot = line + _SLOT * _differs(table, line, low, high)
            found, second = not _differs(table, slot, low, high), table[slot + _SECOND]
            kind = second >> TAG_SHIFT
            if found & (kind <= SHORT_BYTES):
                store8(out, written, table[slot + _FIRST])
                store8(out, written + 8, second)
                written += kind
            elif found and kind == _IN_ARENA:
                _copy(out, written, pointer(arena), table[slot + _FIRST], second & _BELOW_TAG)
                written += second & _BELOW_TAG
            elif found:
                holes[gaps, 0], holes[gaps, 1], gaps = written, table[slot + _FIRST], gaps + 1
            elif data[work[_STARTS + word]] == SEPARATOR:
                holes[gaps, 0], holes[gaps, 1], gaps = written, _EVENT, gaps + 1
            else:
                for field in range(_SLOT):  # the older of the line's two words goes
                    table[line + _SLOT + field] = table[line + field]
                table[line + _LOW], table[line + _HIGH], table[line + _SECOND] = low, high, 0
                if not _is_among(dropped, low, high):
                    table[line + _FIRST], table[line + _SECOND] = new, _AWAITED << TAG_SHIFT
                    spans[new, 0], spans[new, 1] = work[_STARTS + word], work[_STARTS + word + 1]
                    keys[new, 0], keys[new, 1] = low, high
                    holes[gaps, 0], holes[gaps, 1] = written, new
                    gaps, new = gaps + 1, new + 1
        start = work[_STARTS + words]
    return gaps, new


@borrowing_kernel
def _keep(
    slots: Integers, arena: Bytes, arena_used: int, keys: Integers, ids: Bytes, edges: Integers
) -> int:
    """Give the new words' slots their ids. Returns how much of the arena is then used."""
    table, fresh = pointer(slots), pointer(ids)
    for word in range(len(keys)):
        ahead = min(word + 16, len(keys) - 1)
        prefetch(slots, _line_of(keys[ahead, 0], keys[ahead, 1]))
        low, high, at, size = (
            keys[word, 0],
            keys[word, 1],
            edges[word],
            edges[word + 1] - edges[word],
        )
        slot = _line_of(low, high)
        slot += _SLOT * _differs(table, slot, low, high)
        if _differs(table, slot, low, high):
            continue
        if size <= SHORT_BYTES:
            table[slot + _FIRST] = load8(fresh, at)
            table[slot + _SECOND] = load8(fresh, at + 8) & _BELOW_TAG | size << TAG_SHIFT
        elif arena_used + size <= _ARENA_BYTES:
            _copy(pointer(arena), arena_used, fresh, at, size)
            table[slot + _FIRST], table[slot + _SECOND] = arena_used, _IN_ARENA << TAG_SHIFT | size
            arena_used += size
        else:
            table[slot + _HIGH] = 0
    return arena_used


@borrowing_kernel
def _fill(
    known: Bytes,
    holes: Integers,
    ids: Bytes,
    edges: Integers,
    events: np.ndarray,
    opening: int,
    closing: int,
    width: int,
    result: Bytes,
    ends: Integers,
) -> tuple[int, int]:
    """Returns the bytes that were written, and the number of documents."""
    out, read, event, documents = pointer(result), 0, 0, 0
    written = _append(out, 0, opening, width)
    for hole in range(len(holes)):
        place, word = holes[hole, 0], holes[hole, 1]
        _copy(out, written, pointer(known), read, place - read)
        written, read = written + place - read, place
        if word != _EVENT:
            _copy(out, written, pointer(ids), edges[word], edges[word + 1] - edges[word])
            written += edges[word + 1] - edges[word]
            continue
        token, event = events[event], event + 1
        written = _append(out, written, closing if token == DOCUMENT_END else token, width)
        if token == DOCUMENT_END:
            ends[documents], documents = written // width, documents + 1
            if event < len(events):
                written = _append(out, written, opening, width)
    return written, documents


@borrowing_inline
def _append(out: np.ndarray, written: int, token: int, width: int) -> int:
    store8(out, written, token)
    return written if token == NO_TOKEN else written + width


@borrowing_inline
def _copy(into: np.ndarray, to: int, source: np.ndarray, at: int, size: int) -> None:
    """Copy `size` bytes, and up to _SLACK more."""
    move_bytes(into, to, source, at, _SLACK)
    if size > _SLACK:
        move_bytes(into, to, source, at, size)


@borrowing_inline
def _differs(table: np.ndarray, slot: int, low: int, high: int) -> bool:
    return (table[slot + _LOW] ^ low) | (table[slot + _HIGH] ^ high) != 0


@borrowing_inline
def _is_among(keys: Integers, low: int, high: int) -> bool:
    found = False
    if high >> TAG_SHIFT <= MAX_CHARACTER_BYTES:
        for key in range(len(keys)):
            found |= low == keys[key, 0] and high == keys[key, 1]
    return found


@borrowing_inline
def _line_of(low: int, high: int) -> int:
    digest = folded_product(low ^ _SEED_LOW, high ^ _SEED_HIGH)
    return ((digest ^ digest >> 32) & (1 << _LINE_BITS) - 1) * _LINE


@borrowing_inline
def _long_key(text: np.ndarray, start: int, size: int, seeds: np.ndarray) -> tuple[int, int]:
    low, high = folded_product(size ^ seeds[0], seeds[3]), folded_product(size ^ seeds[2], seeds[1])
    for block in range(start, start + size, 16):
        at = min(block, start + size - 16)
        first, second = load8(text, at), load8(text, at + 8)
        low = folded_product(first ^ seeds[0], second ^ seeds[1] ^ low)
        high = folded_product(second ^ seeds[2], first ^ seeds[3] ^ high)
    return low, high & _BELOW_TAG | LONG_TAG
