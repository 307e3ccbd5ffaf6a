"""Fill the table of pairs from the text, in no more memory however many pairs there are.

All seams are sorted by their left token, in the pool, and one such group is counted at a time.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline, prefetch
from tokenloom.trainers.native.apply import COUNT, SEAMS, NeighbourSums, reset_tally, tally_seam
from tokenloom.trainers.native.memory import MAX_THREADS
from tokenloom.trainers.native.pairs import (
    BIN,
    NO_ROW,
    ROWS,
    Pairs,
    clear,
    is_crowded,
    key_of,
    offer,
    place_lists,
    prefetch_slot,
    prune,
    row_of,
    tokens_of,
)
from tokenloom.trainers.native.text import GAP, Text, run_at

_AHEAD = 32
_SIDE = 257  # the gap and the bytes
_CACHE_LINE = 16  # in entries of the pool


def index_pairs(text: Text, pairs: Pairs, tally: NeighbourSums) -> None:
    """Forget the table, and track the best pairs of the text as it now stands."""
    clear(pairs)
    ends = np.zeros(len(text.lengths), np.int64)
    merged = bool(text.lengths.max() > 1)
    _group_seams(text, merged, pairs.pool, ends)
    left = GAP + 1
    while (left := _track_groups(text, pairs, tally, ends, left)) < len(ends):
        prune(pairs)
    place_lists(pairs)
    _list_seams(text, merged, pairs)
    place_lists(pairs)  # listing has moved each start to its list's end


@inline
def _next_seam(text: Text, merged: bool, seam: int) -> int:
    """Before the first merge, no step has to wait for the one before it to load a length."""
    return seam + (int64(text.lengths[text.cells[uint64(seam)]]) if merged else 1)


@borrowing_kernel
def _group_seams(text: Text, merged: bool, pool: np.ndarray, ends: np.ndarray) -> None:
    """A counting sort, which leaves in `ends` where each token's group ends."""
    cells = text.cells
    seam = 1
    while seam < len(cells):
        ends[cells[seam - 1]] += 1
        seam = _next_seam(text, merged, seam)
    start = 0
    for token in range(len(ends)):
        ends[token], start = start, start + ends[token]
    seam = 1
    while seam < len(cells):
        left = cells[seam - 1]
        pool[ends[left]] = seam
        ends[left] += 1
        seam = _next_seam(text, merged, seam)


@borrowing_kernel
def _track_groups(
    text: Text, pairs: Pairs, tally: NeighbourSums, ends: np.ndarray, first: int
) -> int:
    """Track the pairs of each left token from `first` on. Returns where it ran out of rows."""
    cells, pool, sums, met = text.cells, pairs.pool, tally.sums, tally.met
    for left in range(first, len(ends)):
        if is_crowded(pairs):
            return left
        distinct = count = run_end = 0
        for entry in range(ends[left - 1], ends[left]):
            prefetch(cells, pool[min(entry + _AHEAD, len(pool) - 1)])
            seam = pool[entry]
            if seam >= run_end:
                count, run_end = run_at(text, seam)
            distinct = tally_seam(sums, met, distinct, cells[seam], count)
        for right in met[:distinct]:
            offer(pairs, text.lengths, left, right, sums[right, COUNT], sums[right, SEAMS])
        reset_tally(tally, distinct)
    return len(ends)


@borrowing_kernel
def _list_seams(text: Text, merged: bool, pairs: Pairs) -> None:
    cells, starts = text.cells, pairs.starts
    seam = 1
    while seam < len(cells):
        ahead = min(seam + _AHEAD, len(cells) - 1)
        prefetch_slot(pairs, key_of(cells[ahead - 1], cells[ahead]))
        row = row_of(pairs, key_of(cells[seam - 1], cells[seam]))
        if row != NO_ROW:
            pairs.pool[starts[row]] = seam
            starts[row] += 1
        seam = _next_seam(text, merged, seam)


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
