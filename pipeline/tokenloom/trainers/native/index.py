"""Fill the table of pairs from the text, in no more memory however many pairs there are."""

import numpy as np
from numba import int64

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.trainers.native import tally as tallies
from tokenloom.trainers.native.pairs import (
    BIN,
    NO_ROW,
    POOL_END,
    ROWS,
    Pairs,
    clear,
    is_crowded,
    key_of,
    prune,
    reaches_floor,
    row_of,
    track,
)
from tokenloom.trainers.native.tally import COUNT, SEAMS, Tally
from tokenloom.trainers.native.text import GAP, Text, run_at

_AHEAD = 32


def index_pairs(text: Text, pairs: Pairs, tally: Tally, *, min_count: int) -> None:
    """Track the best pairs of the text as it now stands, and forget all that came before."""
    clear(pairs, min_count=min_count)
    group_ends = np.zeros(len(text.lengths), np.int64)
    _group_seams_by_left_token(text, pairs.pool, group_ends)
    left = GAP + 1
    while (left := _count_groups(text, pairs, tally, group_ends, left)) < len(group_ends):
        prune(pairs)
    _list_seams(text, pairs)


@inline
def _next_seam(lengths: np.ndarray, seam: int, token: int) -> int:
    return seam + int64(lengths[token])


@kernel
def _group_seams_by_left_token(text: Text, pool: np.ndarray, ends: np.ndarray) -> None:
    cells, lengths = text.cells, text.lengths
    seam = 1
    while seam < len(cells):
        ends[cells[seam - 1]] += 1
        seam = _next_seam(lengths, seam, cells[seam])
    start = 0
    for token in range(len(ends)):
        ends[token], start = start, start + ends[token]
    seam = 1
    while seam < len(cells):
        left = cells[seam - 1]
        pool[ends[left]] = seam
        ends[left] += 1
        seam = _next_seam(lengths, seam, cells[seam])


@kernel
def _count_groups(text: Text, pairs: Pairs, tally: Tally, ends: np.ndarray, first: int) -> int:
    """Track the pairs of each left token from `first` on. Returns where it ran out of rows."""
    cells, pool, sums, met = text.cells, pairs.pool, tally.sums, tally.met
    for left in range(first, len(ends)):
        if is_crowded(pairs):
            return left
        distinct = count = run_end = 0
        for entry in range(ends[left - 1], ends[left]):
            prefetch(cells, pool[min(entry + _AHEAD, ends[left] - 1)])
            seam = pool[entry]
            if seam >= run_end:
                count, run_end = run_at(text, seam)
            distinct = tallies.add(sums, met, distinct, cells[seam], count)
        for right in met[:distinct]:
            key, count = key_of(left, right), sums[right, COUNT]
            fits = right != GAP and text.lengths[left] + text.lengths[right] <= pairs.longest
            if fits and reaches_floor(pairs, count, key):
                track(pairs, key, count, sums[right, SEAMS])
        tallies.reset(tally, distinct)
    return len(ends)


@kernel
def _list_seams(text: Text, pairs: Pairs) -> None:
    cells, lengths, starts = text.cells, text.lengths, pairs.starts
    end = BIN + 1
    for row in range(pairs.state[ROWS]):
        starts[row] = end
        end += pairs.sizes[row]
    pairs.state[POOL_END] = end
    seam = 1
    while seam < len(cells):
        row = row_of(pairs, key_of(cells[seam - 1], cells[seam]))
        if row != NO_ROW:
            pairs.pool[starts[row]] = seam
            starts[row] += 1
        seam = _next_seam(lengths, seam, cells[seam])
    for row in range(pairs.state[ROWS]):
        starts[row] -= pairs.sizes[row]
