"""A fixed table from a pair of numbers to a third: a BPE's merges, or a trie's edges.

Its hash is perfect: keys fall into small buckets, and each bucket has a seed that sends its keys to
free slots. So a lookup reads one slot and has no branch, and the table is small enough for the
processor's cache. A slot is one integer, with the key above the value.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.text import Integers, pointer

VALUE_BITS = 22
MOST_VALUES = (1 << VALUE_BITS) - 1
ABSENT = MOST_VALUES
_EMPTY = -1
_KEYS_A_BUCKET = 3
_SEEDS = 1 << 16
_SPREAD, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


class PairTable(NamedTuple):
    seeds: np.ndarray  # by bucket
    slots: Integers


def build_table(keys: Integers, values: Integers) -> PairTable:
    """Keys have up to 42 bits. Of equal ones, the last counts."""
    keys, last = np.unique(keys[::-1], return_index=True)
    entries = keys << VALUE_BITS | values[::-1][last]
    seeds = np.zeros(len(keys) // _KEYS_A_BUCKET + 1, np.uint16)
    hashes = keys.astype(np.uint64) * _SPREAD
    buckets = ((hashes >> 32) * len(seeds) >> 32).astype(np.int64)
    sizes = np.bincount(buckets)[buckets]
    order = np.argsort(buckets - sizes * len(seeds))  # the largest first, while there is room
    rows, room = (hashes[order], entries[order], buckets[order], sizes[order]), len(keys) * 5 // 4
    while not _place(table := PairTable(seeds, np.full(room + 1, _EMPTY, np.int64)), *rows):
        room = 2 * room + 1
    return table


@borrowing_inline
def look_up(table: PairTable, key: int) -> Any:
    """The key's value, or ABSENT."""
    digest = uint64(key) * _SPREAD
    seed = pointer(table.seeds)[_scaled(digest, len(table.seeds))]
    found = pointer(table.slots)[_slot_of(digest, seed, len(table.slots))] ^ key << VALUE_BITS
    return int64(min(uint64(found), uint64(ABSENT)))


@borrowing_kernel
def _place(
    table: PairTable, hashes: np.ndarray, entries: Integers, buckets: Integers, sizes: Integers
) -> bool:
    """False if some bucket has no seed that fits."""
    slots, first = table.slots, 0
    while first < len(entries):
        stop, seed, row = first + sizes[first], 0, first
        while row < stop:
            slot = _slot_of(hashes[row], seed, len(slots))
            if slots[slot] == _EMPTY:
                slots[slot], row = entries[row], row + 1
                continue
            for placed in range(first, row):
                slots[_slot_of(hashes[placed], seed, len(slots))] = _EMPTY
            seed, row = seed + 1, first
            if seed == _SEEDS:
                return False
        table.seeds[buckets[first]], first = seed, stop
    return True


@borrowing_inline
def _slot_of(digest: Any, seed: int, slots: int) -> Any:
    return _scaled((digest ^ uint64(seed)) * _MIX, slots)


@borrowing_inline
def _scaled(digest: Any, size: int) -> Any:
    """A number under `size`, from the hash's upper half."""
    return int64((digest >> uint64(32)) * uint64(size) >> uint64(32))
