"""Fill the table of pairs from the text, in no more memory however many pairs there are.

All seams are sorted by their left token, in the pool, and one such group is counted at a time.
"""

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline, prefetch
from tokenloom.trainers.native import tally as tallies
from tokenloom.trainers.native.pairs import (
    NO_ROW,
    Pairs,
    clear,
    is_crowded,
    key_of,
    offer,
    place_lists,
    prefetch_slot,
    prune,
    row_of,
)
from tokenloom.trainers.native.tally import COUNT, SEAMS, NeighbourSums
from tokenloom.trainers.native.text import GAP, Text, run_at

_AHEAD = 32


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
            distinct = tallies.add(sums, met, distinct, cells[seam], count)
        for right in met[:distinct]:
            offer(pairs, text.lengths, left, right, sums[right, COUNT], sums[right, SEAMS])
        tallies.reset(tally, distinct)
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
