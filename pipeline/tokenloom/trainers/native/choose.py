"""Choose the best tracked pair.

Only pairs whose count is at a *bar* near the highest are in the heap, which so stays in the cache;
the bar drops when the heap empties. An entry's count is corrected when it gets to the top.
"""

from typing import NamedTuple

import numpy as np

from tokenloom.runtime.kernels import borrowing_kernel, inline
from tokenloom.trainers.native.memory import Sizes
from tokenloom.trainers.native.pairs import FLOOR_COUNT, NO_ROW, ROWS, Pairs, reaches_floor, row_of

_SIZE, _ROWS_SEEN, _BAR = range(3)


class Heap(NamedTuple):
    counts: np.ndarray  # never less than the pair's true count
    keys: np.ndarray
    state: np.ndarray


def new_heap(sizes: Sizes) -> Heap:
    counts, keys = np.empty((2, sizes.pair_rows), np.int64)
    heap = Heap(counts, keys, np.empty(3, np.int64))
    start_over(heap)
    return heap


def start_over(heap: Heap) -> None:
    """Needed whenever the table's rows were renumbered."""
    heap.state[:] = 0, 0, np.iinfo(np.int64).max


@borrowing_kernel
def best_row(heap: Heap, pairs: Pairs) -> int:
    """The row of the best pair, or NO_ROW if none reaches the floor."""
    state = heap.state
    while True:
        for row in range(state[_ROWS_SEEN], pairs.state[ROWS]):
            if _contends(heap, pairs, pairs.counts[row], pairs.keys[row]):
                _push(heap, pairs.counts[row], pairs.keys[row])
        state[_ROWS_SEEN] = pairs.state[ROWS]

        while state[_SIZE]:
            key = heap.keys[0]
            row = row_of(pairs, key)
            count = pairs.counts[row]
            if count == heap.counts[0]:
                return row
            if not _contends(heap, pairs, count, key):
                state[_SIZE] -= 1
                count, key = heap.counts[state[_SIZE]], heap.keys[state[_SIZE]]
            _replace_top(heap, count, key)

        if state[_BAR] <= pairs.state[FLOOR_COUNT]:
            return NO_ROW
        highest = 0
        for row in range(pairs.state[ROWS]):
            highest = max(highest, pairs.counts[row])
        state[_BAR], state[_ROWS_SEEN] = highest - highest // 8, 0


@inline
def _contends(heap: Heap, pairs: Pairs, count: int, key: int) -> bool:
    return count >= heap.state[_BAR] and reaches_floor(pairs, count, key)


@inline
def _beats(count: int, key: int, other_count: int, other_key: int) -> bool:
    return count + (key < other_key) > other_count


@inline
def _push(heap: Heap, count: int, key: int) -> None:
    place = heap.state[_SIZE]
    heap.state[_SIZE] += 1
    while place:
        parent = (place - 1) >> 1
        if not _beats(count, key, heap.counts[parent], heap.keys[parent]):
            break
        heap.counts[place], heap.keys[place] = heap.counts[parent], heap.keys[parent]
        place = parent
    heap.counts[place], heap.keys[place] = count, key


@inline
def _replace_top(heap: Heap, count: int, key: int) -> None:
    counts, keys, size = heap.counts, heap.keys, heap.state[_SIZE]
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _beats(counts[child + 1], keys[child + 1], counts[child], keys[child])
        if not _beats(counts[child], keys[child], count, key):
            break
        counts[place], keys[place] = counts[child], keys[child]
        place, child = child, 2 * child + 1
    counts[place], keys[place] = count, key
