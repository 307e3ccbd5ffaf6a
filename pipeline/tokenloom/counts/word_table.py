"""A growing hash table of words and their counts, open-addressed and probed linearly.

A slot is three integers: LOW, HIGH and COUNT. The top byte of HIGH tells its kind.

    0          empty
    1 to 15    the size of a word whose bytes fill LOW and the rest of HIGH
    LONG_TAG   LOW is a word's hash, and the rest of HIGH its place in the arena, which holds its
               size in eight bytes and then the word

Counting takes a few hundred words through each step in turn. The steps that see every word have no
branch to mispredict, and a slot is on its way from memory long before it is read.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.scan.automata import STARTS_PIECE
from tokenloom.scan.text import (
    MASK_BYTES,
    MAX_CHARACTER_BYTES,
    PADDING,
    Bytes,
    Integers,
    bytes_between,
    count_bits,
    folded_product,
    load8,
    lowest_bit,
    move_bytes,
    pointer,
    store8,
    without_lowest_bit,
)

_MAX_LOAD = 0.7
_FIRST_CAPACITY = 1024
SLOT_FIELDS = 3
_LOOK_AHEAD = 32 * SLOT_FIELDS

LOW, HIGH, COUNT = range(3)
SHORT_BYTES = 15
TAG_SHIFT = 56
LONG_TAG = 0x7F << TAG_SHIFT
SIZE_BYTES = 8

# The first two hold a byte that UTF-8 lacks, so that no word cancels one and zeroes a product.
_SEED_LOW, _SEED_HIGH, _SPREAD = 0x2D358DCCFE6C78A5, 0x4B33A962D4FDC5A3, 0x5851F42D4C957F2D

# By size: the bits of LOW and of HIGH that a word fills.
_FILLED = np.tril(np.full((SHORT_BYTES + 2, 16), 0xFF, np.uint8), -1)
_FILLED[:, SHORT_BYTES] = 0
_FILLED_LOW, _FILLED_HIGH = _FILLED.view(np.int64).T.copy()

_ROUND_WORDS = 256
_MAX_ROUND_WORDS = _ROUND_WORDS + MASK_BYTES
_UNROLLED = 8

# The scratch array has a stretch for each of these, with an entry for each word of a round.
STRETCH = _MAX_ROUND_WORDS + 1 + _UNROLLED
_STARTS, _LOWS, _HIGHS, _HOMES, _MISSED = range(0, 5 * STRETCH, STRETCH)


class WordTable:
    # Arrays are made here and not in kernels: only NumPy asks for huge pages.

    def __init__(self) -> None:
        self._slots = np.zeros((0, SLOT_FIELDS), np.int64)
        self._words = 0
        self._arena = np.empty(0, np.uint8)
        self._arena_used = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._arena.nbytes

    def add(self, text: Bytes, marks: Bytes) -> None:
        """Count the pieces of a text, as `mark_starts` marked them."""
        start, scratch = 0, np.empty(_MISSED + STRETCH, np.int64)
        while start < len(text) - PADDING:
            if self._max_words - self._words < _MAX_ROUND_WORDS:
                self._grow_slots()
            free = self._max_words - self._words
            start, free, self._arena_used, arena_needed = _count_words(
                text, marks, start, self._slots, free, self._arena, self._arena_used, scratch
            )
            self._words = self._max_words - free
            if arena_needed > len(self._arena):
                self._grow_arena(arena_needed)

    def export(self, *, without: Sequence[bytes]) -> tuple[pa.LargeBinaryArray, Integers]:
        """The words and their counts, but for those in `without`: at most a character each."""
        data = np.empty(self._words * (SHORT_BYTES + 1) + self._arena_used, np.uint8)
        offsets, counts = np.zeros(self._words + 1, np.int64), np.empty(self._words, np.int64)
        words = _unpack(self._slots, self._arena, short_keys(without), data, offsets, counts)
        buffers = [None, pa.py_buffer(offsets[: words + 1]), pa.py_buffer(data[: offsets[words]])]
        return pa.Array.from_buffers(pa.large_binary(), words, buffers), counts[:words]

    @property
    def _max_words(self) -> int:
        return int(len(self._slots) * _MAX_LOAD)

    def _grow_slots(self) -> None:
        larger = np.zeros((max(2 * len(self._slots), _FIRST_CAPACITY), SLOT_FIELDS), np.int64)
        _rehash(self._slots, larger)
        self._slots = larger

    def _grow_arena(self, needed: int) -> None:
        larger = np.empty(max(2 * len(self._arena), needed), np.uint8)
        larger[: self._arena_used] = self._arena[: self._arena_used]
        self._arena = larger


def short_keys(characters: Sequence[bytes]) -> Integers:
    """LOW and HIGH for each."""
    keys = [(int.from_bytes(each, "little"), len(each) << TAG_SHIFT) for each in characters]
    return np.array(keys, np.int64).reshape(-1, 2)


@inline
def short_key(text: np.ndarray, start: int, size: int) -> tuple[int, int]:
    """LOW and HIGH for a short word. Those for a longer word are in no slot."""
    tag = np.uint64(min(size, SHORT_BYTES + 1))
    low = load8(text, start) & _FILLED_LOW[tag]
    high = load8(text, start + 8) & _FILLED_HIGH[tag] | np.int64(tag) << TAG_SHIFT
    return low, high


@inline
def long_hash(text: np.ndarray, start: int, size: int) -> int:
    digest, last = size, start + size - 16
    for at in range(start, last, 16):
        digest = _mix(load8(text, at), load8(text, at + 8) ^ digest)
    return _mix(load8(text, last), load8(text, last + 8) ^ digest)


@inline
def home(low: int, high: int, capacity_bits: int) -> Any:
    """The index of the slot at which the search for a key starts.

    It is the top of the hash, so that a table is copied to a larger one nearly in order.
    """
    digest = folded_product(_mix(low, high), _SPREAD)
    return np.int64(np.uint64(digest) >> np.uint64(64 - capacity_bits)) * SLOT_FIELDS


@kernel
def _rehash(slots: Integers, larger: Integers) -> None:
    source, target, capacity_bits = pointer(slots), pointer(larger), lowest_bit(len(larger))
    for old in range(0, slots.size, SLOT_FIELDS):
        low, high, count = source[old + LOW], source[old + HIGH], source[old + COUNT]
        slot = home(low, min(high, LONG_TAG), capacity_bits)
        while count:
            # The more frequent word gets the earlier slot, so that most lookups need only one.
            if count > target[slot + COUNT]:
                low, target[slot + LOW] = target[slot + LOW], low
                high, target[slot + HIGH] = target[slot + HIGH], high
                count, target[slot + COUNT] = target[slot + COUNT], count
            slot = slot + SLOT_FIELDS if slot + SLOT_FIELDS < larger.size else 0


@kernel
def _unpack(
    slots: Integers,
    arena: Bytes,
    unwanted: Integers,
    data: Bytes,
    offsets: Integers,
    counts: Integers,
) -> int:
    table, words, at = pointer(slots), 0, 0
    for slot in range(0, slots.size, SLOT_FIELDS):
        if slot + _LOOK_AHEAD < slots.size:
            prefetch(arena, max(table[slot + _LOOK_AHEAD + HIGH] - LONG_TAG, 0))
        low, high = table[slot + LOW], table[slot + HIGH]
        size = high >> TAG_SHIFT
        wanted = size > 0
        if wanted and size <= MAX_CHARACTER_BYTES:
            for key in range(len(unwanted)):
                wanted &= low != unwanted[key, LOW] or high != unwanted[key, HIGH]
        if not wanted:
            continue
        if high >= LONG_TAG:
            size = load8(pointer(arena), high - LONG_TAG)
            move_bytes(pointer(data), at, pointer(arena), high - LONG_TAG + SIZE_BYTES, size)
        else:
            store8(pointer(data), at, low)
            store8(pointer(data), at + 8, high)
        at += size
        counts[words] = table[slot + COUNT]
        words += 1
        offsets[words] = at
    return words


@inline
def _mix(low: int, high: int) -> int:
    return folded_product(low ^ _SEED_LOW, high ^ _SEED_HIGH)


@kernel
def _count_words(
    text: Bytes,
    marks: Bytes,
    start: int,
    slots: Integers,
    free_slots: int,
    arena: Bytes,
    arena_used: int,
    scratch: Integers,
) -> tuple[int, int, int, int]:
    """Count the words from `start` on, until the text ends or the slots or the arena might run out.

    Returns the new `start`, `free_slots` and `arena_used`, and the size of arena that it needs.
    """
    data, table, work = pointer(text), pointer(slots), pointer(scratch)
    capacity_bits = lowest_bit(len(slots))
    end, searched = len(text) - PADDING, start + 1
    while start < end and free_slots >= _MAX_ROUND_WORDS:
        words, searched = list_starts(pointer(marks), start, searched, end, work)
        arena_needed = arena_used + work[_STARTS + words] - start + words * SIZE_BYTES
        if arena_needed > len(arena):
            return start, free_slots, arena_used, arena_needed

        for word in range(words):
            at = work[_STARTS + word]
            low, high = short_key(data, at, work[_STARTS + word + 1] - at)
            slot = home(low, high, capacity_bits)
            work[_LOWS + word], work[_HIGHS + word], work[_HOMES + word] = low, high, slot
            prefetch(slots, slot)
            prefetch(slots, slot + COUNT)

        missed = _count_words_at_home(table, work, words)

        # Long words learn their slots only now, so that hashing them doesn't slow the others.
        for miss in range(missed):
            word = work[_MISSED + miss]
            at = work[_STARTS + word]
            size = work[_STARTS + word + 1] - at
            if size > SHORT_BYTES:
                low = long_hash(data, at, size)
                slot = home(low, LONG_TAG, capacity_bits)
                work[_LOWS + word], work[_HIGHS + word], work[_HOMES + word] = low, LONG_TAG, slot
                prefetch(slots, slot)
            prefetch(slots, work[_HOMES + word] + SLOT_FIELDS + COUNT)

        # What is left is long, new, or displaced: probe for it.
        for miss in range(missed):
            word = work[_MISSED + miss]
            low, high, at = work[_LOWS + word], work[_HIGHS + word], work[_STARTS + word]
            size, slot = work[_STARTS + word + 1] - at, work[_HOMES + word]
            while table[slot + HIGH]:
                found = table[slot + HIGH]
                same_key = table[slot + LOW] == low and min(found, LONG_TAG) == high
                if same_key and (
                    size <= SHORT_BYTES or _holds(pointer(arena), found - LONG_TAG, data, at, size)
                ):
                    break
                slot = slot + SLOT_FIELDS if slot + SLOT_FIELDS < slots.size else 0
            if not table[slot + HIGH]:
                if high == LONG_TAG:
                    high += arena_used
                    store8(pointer(arena), arena_used, size)
                    move_bytes(pointer(arena), arena_used + SIZE_BYTES, data, at, size)
                    arena_used += SIZE_BYTES + size
                table[slot + LOW], table[slot + HIGH] = low, high
                free_slots -= 1
            table[slot + COUNT] += 1
        start = work[_STARTS + words]
    return start, free_slots, arena_used, arena_used


@inline
def list_starts(
    marks: np.ndarray, start: int, searched: int, end: int, work: np.ndarray
) -> tuple[int, int]:
    """List a round's starts and its end. Returns the number of words and the new `searched`."""
    work[_STARTS] = start
    words = 0
    while words < _ROUND_WORDS and searched <= end:
        starts = bytes_between(marks, searched, STARTS_PIECE, 0xFF)
        listed = words
        words += count_bits(starts)
        while listed < words:
            # Writing a few too many is cheaper than a loop whose length is hard to predict.
            for _ in range(_UNROLLED):
                listed += 1
                work[_STARTS + listed] = searched + lowest_bit(starts)
                starts = without_lowest_bit(starts)
        searched += MASK_BYTES
    return words, searched


@inline
def _count_words_at_home(table: np.ndarray, work: np.ndarray, words: int) -> int:
    """Count the short words that are in their first slot. List the rest, and return how many."""
    missed = 0
    for word in range(words):
        slot = work[_HOMES + word]
        differs = table[slot + LOW] ^ work[_LOWS + word] | table[slot + HIGH] ^ work[_HIGHS + word]
        table[slot + COUNT] += differs == 0
        work[_MISSED + missed] = word
        missed += differs != 0
    return missed


@inline
def _holds(arena: np.ndarray, place: int, text: np.ndarray, start: int, size: int) -> bool:
    """Whether the arena has this long word at `place`."""
    if load8(arena, place) != size:
        return False
    place += SIZE_BYTES
    differs = load8(arena, place + size - 8) ^ load8(text, start + size - 8)
    for offset in range(0, size - 8, 8):
        differs |= load8(arena, place + offset) ^ load8(text, start + offset)
    return differs == 0
