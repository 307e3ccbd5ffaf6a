"""Choose the best tracked pair, with a lazy heap: an entry is corrected when it gets to the top."""

from typing import NamedTuple

import numpy as np

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.trainers.native.memory import Sizes
from tokenloom.trainers.native.pairs import NO_ROW, ROWS, Pairs, reaches_floor, row_of

_SIZE, _ROWS_SEEN = range(2)


class Heap(NamedTuple):
    counts: np.ndarray  # never less than the pair's true count
    keys: np.ndarray
    state: np.ndarray


def new_heap(sizes: Sizes) -> Heap:
    counts, keys = np.empty((2, sizes.pair_rows), np.int64)
    return Heap(counts, keys, np.zeros(2, np.int64))


def start_over(heap: Heap) -> None:
    """Needed whenever the table's rows were renumbered."""
    heap.state.fill(0)


@kernel
def best_row(heap: Heap, pairs: Pairs) -> int:
    """The row of the best pair, or NO_ROW if none reaches the floor."""
    size = heap.state[_SIZE]
    for row in range(heap.state[_ROWS_SEEN], pairs.state[ROWS]):
        _lift(heap, size, pairs.counts[row], pairs.keys[row])
        size += 1
    best = NO_ROW
    while size and best == NO_ROW:
        key = heap.keys[0]
        row = row_of(pairs, key)
        count = pairs.counts[row]
        if not reaches_floor(pairs, count, key):
            size -= 1
            count, key = heap.counts[size], heap.keys[size]
        elif count == heap.counts[0]:
            best = row
        _sink(heap, size, count, key)
    heap.state[_SIZE], heap.state[_ROWS_SEEN] = size, pairs.state[ROWS]
    return best


@inline
def _beats(count: int, key: int, other_count: int, other_key: int) -> bool:
    return count + (key < other_key) > other_count


@inline
def _lift(heap: Heap, place: int, count: int, key: int) -> None:
    """Put an entry at the free `place`, or above."""
    while place:
        parent = (place - 1) >> 1
        if not _beats(count, key, heap.counts[parent], heap.keys[parent]):
            break
        heap.counts[place], heap.keys[place] = heap.counts[parent], heap.keys[parent]
        place = parent
    heap.counts[place], heap.keys[place] = count, key


@inline
def _sink(heap: Heap, size: int, count: int, key: int) -> None:
    """Replace the top entry."""
    counts, keys = heap.counts, heap.keys
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _beats(counts[child + 1], keys[child + 1], counts[child], keys[child])
        if not _beats(counts[child], keys[child], count, key):
            break
        counts[place], keys[place] = counts[child], keys[child]
        place, child = child, 2 * child + 1
    counts[place], keys[place] = count, key
