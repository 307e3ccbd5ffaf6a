"""The kernel that adds a text's words to the table.

It takes a few hundred words through each step in turn. The steps that see every word have no
branch to mispredict, and a slot is on its way from memory long before it is read.
"""

from typing import Any

import numpy as np

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.scan.automata import STARTS_PIECE
from tokenloom.scan.encoding import PADDING, Bytes, Integers
from tokenloom.scan.intrinsics import (
    MASK_BYTES,
    bytes_between,
    copy_bytes,
    count_bits,
    load8,
    lowest_bit,
    pointer,
    store8,
    without_lowest_bit,
)
from tokenloom.scan.slots import (
    COUNT,
    HIGH,
    LONG_TAG,
    LOW,
    SHORT_BYTES,
    SIZE_BYTES,
    SLOT_FIELDS,
    home,
    long_hash,
    short_key,
)

_ROUND_WORDS = 256
MAX_ROUND_WORDS = _ROUND_WORDS + MASK_BYTES
_UNROLLED = 8

# The scratch array has a stretch for each of these, with an entry for each word of a round.
_STRETCH = MAX_ROUND_WORDS + 1 + _UNROLLED
_STARTS, _LOWS, _HIGHS, _HOMES, _MISSED = range(0, 5 * _STRETCH, _STRETCH)


def new_scratch() -> Integers:
    return np.empty(_MISSED + _STRETCH, np.int64)


@kernel
def tally(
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
    while start < end and free_slots >= MAX_ROUND_WORDS:
        words, searched = _list_starts(pointer(marks), start, searched, end, work)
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
                    copy_bytes(pointer(arena), arena_used + SIZE_BYTES, data, at, size)
                    arena_used += SIZE_BYTES + size
                table[slot + LOW], table[slot + HIGH] = low, high
                free_slots -= 1
            table[slot + COUNT] += 1
        start = work[_STARTS + words]
    return start, free_slots, arena_used, arena_used


@inline
def _list_starts(marks: Any, start: int, searched: int, end: int, work: Any) -> tuple[int, int]:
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
def _count_words_at_home(table: Any, work: Any, words: int) -> int:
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
def _holds(arena: Any, place: int, text: Any, start: int, size: int) -> bool:
    """Whether the arena has this long word at `place`."""
    if load8(arena, place) != size:
        return False
    place += SIZE_BYTES
    differs = load8(arena, place + size - 8) ^ load8(text, start + size - 8)
    for offset in range(0, size - 8, 8):
        differs |= load8(arena, place + offset) ^ load8(text, start + offset)
    return differs == 0
