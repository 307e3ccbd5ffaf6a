"""Fill the table of pairs from a text of single bytes: several times as fast as the general way.

Every possible pair has a square in a grid. Each thread has its own grids and stretch of the text.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline, prefetch
from tokenloom.trainers.native.memory import MAX_THREADS
from tokenloom.trainers.native.pairs import (
    BIN,
    ROWS,
    Pairs,
    clear,
    is_crowded,
    offer,
    place_lists,
    prune,
    tokens_of,
)
from tokenloom.trainers.native.text import GAP, Text, run_at

_SIDE = 257  # the gap and the bytes
_CACHE_LINE = 16  # in entries of the pool


def index_byte_pairs(text: Text, pairs: Pairs, *, threads: int) -> None:
    """Track the best pairs of a text that has at most 256 symbols and no merged token."""
    clear(pairs)
    threads = max(1, min(threads, MAX_THREADS))
    cuts = np.linspace(1, len(text.cells), threads + 1).astype(np.int64)
    counts, seams = np.zeros((2, threads, _SIDE**2), np.int64)
    with ThreadPoolExecutor(threads) as workers:
        list(workers.map(partial(_count, text), cuts[:-1], cuts[1:], counts, seams))
        totals = counts.sum(axis=0), seams.sum(axis=0)
        left = GAP + 1
        while (left := _track(text, pairs, *totals, left)) < _SIDE:
            prune(pairs)
        place_lists(pairs)

        entries = counts  # reused
        entries.fill(BIN)
        _share_lists(pairs, seams, entries)
        list(workers.map(partial(_list, text.cells, pairs.pool), cuts[:-1], cuts[1:], entries))


@inline
def _square(left: int, right: int) -> int:
    return uint64(left * _SIDE + right)


@borrowing_kernel
def _count(text: Text, start: int, stop: int, counts: np.ndarray, seams: np.ndarray) -> None:
    cells = text.cells
    while start < stop:
        count, run_end = run_at(text, start)
        for seam in range(start, min(run_end, stop)):
            square = _square(cells[uint64(seam - 1)], cells[uint64(seam)])
            counts[square] += count
            seams[square] += 1
        start = run_end


@borrowing_kernel
def _track(text: Text, pairs: Pairs, counts: np.ndarray, seams: np.ndarray, first: int) -> int:
    """Track the pairs of each left token from `first` on. Returns where it ran out of rows."""
    for left in range(first, _SIDE):
        if is_crowded(pairs):
            return left
        for right in range(_SIDE):
            square = _square(left, right)
            offer(pairs, text.lengths, left, right, counts[square], seams[square])
    return _SIDE


@borrowing_kernel
def _share_lists(pairs: Pairs, seams: np.ndarray, entries: np.ndarray) -> None:
    """Find where in the pool each thread writes its part of each list."""
    for row in range(pairs.state[ROWS]):
        left, right = tokens_of(pairs.keys[row])
        square, entry = _square(left, right), pairs.starts[row]
        for thread in range(len(entries)):
            entries[thread, square] = entry
            entry += seams[thread, square]


@borrowing_kernel
def _list(cells: np.ndarray, pool: np.ndarray, start: int, stop: int, entries: np.ndarray) -> None:
    for seam in range(start, stop):
        square = _square(cells[uint64(seam - 1)], cells[uint64(seam)])
        entry = entries[square]
        if entry != BIN:
            pool[uint64(entry)] = seam
            prefetch(pool, entry + _CACHE_LINE)
            entries[square] = entry + 1
