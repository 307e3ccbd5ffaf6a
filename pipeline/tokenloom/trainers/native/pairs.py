"""The pairs worth tracking: for each its exact count, and a list of the seams where it stands.

Pairs rank by highest count, then lowest key. A pair never gains in count once both its tokens
exist, so one that ranks below the *floor* can be forgotten: it cannot be chosen while any tracked
pair is still at the floor or above. Pruning raises the floor, and so keeps the table small.

All lists lie in one pool, in the order of their rows. A list is ascending and never grows; seams
that have since been merged away stay in it, and are skipped when met.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline, prefetch
from tokenloom.trainers.native.memory import Sizes
from tokenloom.trainers.native.text import GAP

NO_ROW = -1
BIN = 0  # the pool's first entry, which takes the seams of untracked pairs

ROWS, POOL_END, FLOOR_COUNT, FLOOR_KEY = range(4)  # what `Pairs.state` holds
_LAST_KEY = 2**63 - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pairs(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    starts: np.ndarray  # of each row's list in the pool
    sizes: np.ndarray
    slots: np.ndarray  # open addressing from a key to its row
    pool: np.ndarray
    state: np.ndarray
    kept: int
    min_count: int
    longest: int  # the most symbols that a pair may span


def new_pairs(sizes: Sizes, *, min_count: int, longest: int) -> Pairs:
    return Pairs(
        keys=np.empty(sizes.pair_rows, np.int64),
        counts=np.empty(sizes.pair_rows, np.int64),
        starts=np.empty(sizes.pair_rows, np.int64),
        sizes=np.empty(sizes.pair_rows, np.uint32),
        slots=np.empty(sizes.pair_slots, np.int32),
        pool=np.empty(sizes.pool, np.uint32),
        state=np.zeros(4, np.int64),
        kept=sizes.kept_pairs,
        min_count=min_count,
        longest=longest,
    )


def clear(pairs: Pairs) -> None:
    pairs.slots.fill(NO_ROW)
    pairs.state[:] = 0, BIN + 1, pairs.min_count, _LAST_KEY


def is_complete(pairs: Pairs) -> bool:
    """Whether every pair of `min_count` or more is tracked."""
    return (pairs.state[FLOOR_COUNT], pairs.state[FLOOR_KEY]) == (pairs.min_count, _LAST_KEY)


@inline
def key_of(left: int, right: int) -> int:
    return int64(left) << 32 | int64(right)


@inline
def tokens_of(key: int) -> tuple[int, int]:
    return key >> 32, key & 0xFFFFFFFF


@inline
def reaches_floor(pairs: Pairs, count: int, key: int) -> bool:
    return count >= pairs.state[FLOOR_COUNT] + (key > pairs.state[FLOOR_KEY])


@inline
def is_crowded(pairs: Pairs) -> bool:
    return pairs.state[ROWS] > 2 * pairs.kept


@inline
def pool_room(pairs: Pairs) -> int:
    return len(pairs.pool) - pairs.state[POOL_END]


@inline
def _home_slot(pairs: Pairs, key: int) -> int:
    mixed = uint64(key) * _MIXER
    mixed = (mixed ^ mixed >> uint64(32)) * _MIXER
    return int64(mixed >> uint64(32)) & (len(pairs.slots) - 1)


@borrowing_kernel
def _slot_of(pairs: Pairs, key: int) -> int:
    slots, slot = pairs.slots, _home_slot(pairs, key)
    while slots[slot] != NO_ROW and pairs.keys[uint32(slots[slot])] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def prefetch_slot(pairs: Pairs, key: int) -> None:
    prefetch(pairs.slots, _home_slot(pairs, key))


@borrowing_kernel
def prefetch_rows(pairs: Pairs, tokens: np.ndarray, key: int, step: int) -> None:
    """Start loading the rows of the keys `key + token * step`."""
    for token in tokens:
        prefetch_slot(pairs, key + token * step)
    for token in tokens:
        row = pairs.slots[_home_slot(pairs, key + token * step)]
        prefetch(pairs.keys, row)
        prefetch(pairs.counts, row)


@inline
def row_of(pairs: Pairs, key: int) -> int:
    """The row of a pair, or NO_ROW."""
    return int64(pairs.slots[_slot_of(pairs, key)])


@inline
def offer(pairs: Pairs, lengths: np.ndarray, left: int, right: int, count: int, seams: int) -> int:
    """Track a new pair, if it could be chosen. Returns where in the pool its seams go."""
    key, start = key_of(left, right), BIN
    if (
        reaches_floor(pairs, count, key)
        and left != GAP
        and right != GAP
        and lengths[left] + lengths[right] <= pairs.longest
    ):
        start = _track(pairs, key, count, seams)
    return start


@borrowing_kernel
def _track(pairs: Pairs, key: int, count: int, seams: int) -> int:
    row, start = pairs.state[ROWS], pairs.state[POOL_END]
    pairs.slots[_slot_of(pairs, key)] = row
    pairs.keys[row], pairs.counts[row] = key, count
    pairs.starts[row], pairs.sizes[row] = start, seams
    pairs.state[ROWS], pairs.state[POOL_END] = row + 1, start + seams
    return start


def prune(pairs: Pairs) -> None:
    """Forget all but the `pairs.kept` best pairs. Rows are renumbered, and lists stay in place."""
    counts, keys = pairs.counts[: pairs.state[ROWS]], pairs.keys[: pairs.state[ROWS]]
    if len(counts) > pairs.kept:
        count = np.partition(counts, -pairs.kept)[-pairs.kept]
        tied, places_left = keys[counts == count], pairs.kept - np.count_nonzero(counts > count)
        tied.partition(places_left - 1)
        key = tied[places_left - 1]
        if (count, -key) > (pairs.state[FLOOR_COUNT], -pairs.state[FLOOR_KEY]):
            pairs.state[FLOOR_COUNT], pairs.state[FLOOR_KEY] = count, key
    pairs.slots.fill(NO_ROW)
    _drop_rows_below_floor(pairs)


@borrowing_kernel
def _drop_rows_below_floor(pairs: Pairs) -> None:
    rows = 0
    for row in range(pairs.state[ROWS]):
        key, count = pairs.keys[row], pairs.counts[row]
        if reaches_floor(pairs, count, key):
            pairs.keys[rows], pairs.counts[rows] = key, count
            pairs.starts[rows], pairs.sizes[rows] = pairs.starts[row], pairs.sizes[row]
            pairs.slots[_slot_of(pairs, key)] = rows
            rows += 1
    pairs.state[ROWS] = rows


@borrowing_kernel
def place_lists(pairs: Pairs) -> None:
    """Share out the pool anew, for lists that are yet to be written."""
    end = BIN + 1
    for row in range(pairs.state[ROWS]):
        pairs.starts[row] = end
        end += pairs.sizes[row]
    pairs.state[POOL_END] = end


@borrowing_kernel
def pack(pairs: Pairs) -> None:
    """Move the lists together, over those of forgotten pairs."""
    pool, end = pairs.pool, BIN + 1
    for row in range(pairs.state[ROWS]):
        start, size = pairs.starts[row], int64(pairs.sizes[row])
        if start != end:
            for step in range(size):
                pool[uint64(end + step)] = pool[uint64(start + step)]
        pairs.starts[row] = end
        end += size
    pairs.state[POOL_END] = end
