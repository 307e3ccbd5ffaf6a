"""A growing table of words and their counts. `slots` has its layout."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenloom.runtime.kernels import kernel, prefetch
from tokenloom.scan.encoding import MAX_CHARACTER_BYTES, PADDING, Bytes, Integers
from tokenloom.scan.intrinsics import copy_bytes, load8, lowest_bit, pointer, store8
from tokenloom.scan.slots import (
    COUNT,
    HIGH,
    LONG_TAG,
    LOW,
    SHORT_BYTES,
    SIZE_BYTES,
    SLOT_FIELDS,
    TAG_SHIFT,
    home,
)
from tokenloom.scan.tally import MAX_ROUND_WORDS, new_scratch, tally

_MAX_LOAD = 0.7
_FIRST_CAPACITY = 1024
_LOOK_AHEAD = 32 * SLOT_FIELDS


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
        start, scratch = 0, new_scratch()
        while start < len(text) - PADDING:
            if self._max_words - self._words < MAX_ROUND_WORDS:
                self._grow_slots()
            free = self._max_words - self._words
            start, free, self._arena_used, arena_needed = tally(
                text, marks, start, self._slots, free, self._arena, self._arena_used, scratch
            )
            self._words = self._max_words - free
            if arena_needed > len(self._arena):
                self._grow_arena(arena_needed)

    def export(self, *, without: Sequence[bytes]) -> tuple[pa.LargeBinaryArray, Integers]:
        """The words and their counts, but for those in `without`: at most a character each."""
        keys = [(int.from_bytes(word, "little"), len(word) << TAG_SHIFT) for word in without]
        data = np.empty(self._words * (SHORT_BYTES + 1) + self._arena_used, np.uint8)
        offsets, counts = np.zeros(self._words + 1, np.int64), np.empty(self._words, np.int64)
        unwanted = np.array(keys, np.int64).reshape(-1, 2)
        words = _unpack(self._slots, self._arena, unwanted, data, offsets, counts)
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
            copy_bytes(pointer(data), at, pointer(arena), high - LONG_TAG + SIZE_BYTES, size)
        else:
            store8(pointer(data), at, low)
            store8(pointer(data), at + 8, high)
        at += size
        counts[words] = table[slot + COUNT]
        words += 1
        offsets[words] = at
    return words
