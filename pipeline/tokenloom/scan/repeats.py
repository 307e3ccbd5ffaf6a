"""Add up the rows of a table that share a group and a word, several times as fast as Arrow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.scan.encoding import PADDING, Bytes, Integers
from tokenloom.scan.intrinsics import pointer
from tokenloom.scan.slots import SHORT_BYTES, SLOT_FIELDS, home, long_hash, short_key

_LOOK_AHEAD = 16


def fold_repeats(
    data: Bytes, offsets: Integers, groups: NDArray[np.int32], counts: Integers
) -> Integers:
    """The counts with each repeated row's moved to the first of its kind, which leaves it 0."""
    rows = len(counts)
    bits = (2 * rows).bit_length()
    # Fresh copies have one type, whatever Arrow's buffers allow, so one build serves them all.
    text, folded = np.concatenate([data, np.zeros(PADDING, np.uint8)]), counts.copy()
    homes, slots = np.zeros(rows + _LOOK_AHEAD, np.int64), np.full(1 << bits, -1, np.int32)
    _fold(text, offsets.copy(), groups.copy(), folded, homes, slots, max(bits, 1))
    return folded


@kernel
def _fold(
    text: Bytes,
    offsets: Integers,
    groups: NDArray[np.int32],
    counts: Integers,
    homes: Integers,
    slots: NDArray[np.int32],
    bits: int,
) -> None:
    data = pointer(text)
    for row in range(len(counts)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        low, high = short_key(data, start, size)
        if size > SHORT_BYTES:
            low = long_hash(data, start, size)
        homes[row] = home(low, high + groups[row], bits) // SLOT_FIELDS

    for row in range(len(counts)):
        prefetch(slots, homes[row + _LOOK_AHEAD])
        slot = homes[row]
        while slots[slot] >= 0:
            first = slots[slot]
            alike = homes[first] == homes[row] and groups[first] == groups[row]
            if alike and _same_word(data, offsets, first, row):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = row
        else:
            counts[slots[slot]] += counts[row]
            counts[row] = 0


@inline
def _same_word(data: Any, offsets: Integers, one: int, other: int) -> bool:
    size = offsets[one + 1] - offsets[one]
    if size != offsets[other + 1] - offsets[other]:
        return False
    differs: Any = 0
    for at in range(size):
        differs |= np.int64(data[offsets[one] + at] ^ data[offsets[other] + at])
    return differs == 0
