"""Apply one merge to the text and to the table of pairs, whoever chose it."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline, prefetch
from tokenloom.trainers.native.pairs import (
    BIN,
    NO_ROW,
    Pairs,
    key_of,
    offer,
    pool_room,
    prefetch_rows,
    row_of,
    tokens_of,
)
from tokenloom.trainers.native.text import GAP, Text, run_at

COUNT, SEAMS = range(2)
_AHEAD = 32


class NeighbourSums(NamedTuple):
    """So that the table of pairs is asked once a pair, not once a seam."""

    sums: np.ndarray  # a row for each token, all zero between uses
    met: np.ndarray  # the tokens whose rows are in use


def new_tally(tokens: int) -> NeighbourSums:
    return NeighbourSums(np.zeros((tokens, 2), np.int64), np.zeros(tokens + 1, np.uint32))


@inline
def tally_seam(sums: np.ndarray, met: np.ndarray, distinct: int, token: int, count: int) -> int:
    """Add one seam beside `token`, and return the new number of distinct tokens met."""
    seams = sums[token, SEAMS]
    sums[token, COUNT] += count
    sums[token, SEAMS] = seams + 1
    met[uint64(distinct)] = token  # stays only if it is new, which spares a branch
    return distinct + (seams == 0)


@inline
def reset_tally(tally: NeighbourSums, distinct: int) -> None:
    for token in tally.met[:distinct]:
        tally.sums[token, COUNT] = tally.sums[token, SEAMS] = 0


@borrowing_kernel
def apply_merge(
    text: Text, pairs: Pairs, before: NeighbourSums, after: NeighbourSums, row: int, new: int
) -> bool:
    """Join the pair of `row` into the token `new`, and append rows for the pairs that this makes.

    If the pool has no room for their seams the result is False: the text is merged all the same,
    but the table must be indexed anew.
    """
    left, right = tokens_of(pairs.keys[row])
    text.lengths[new] = text.lengths[left] + text.lengths[right]
    seams = pairs.pool[pairs.starts[row] : pairs.starts[row] + pairs.sizes[row]]
    joined, met_before, met_after = join_seams(text, seams, left, right, new, before, after)

    has_room = 2 * joined <= pool_room(pairs)
    if has_room:
        recount(text, pairs, before, met_before, after, met_after, left, right, new)
        pairs.counts[row] = 0
        list_new_seams(text, pairs.pool, seams[:joined], left, right, before.sums, after.sums, BIN)
    reset_tally(before, met_before)
    reset_tally(after, met_after)
    return has_room


@borrowing_kernel
def join_seams(
    text: Text,
    seams: np.ndarray,
    left: int,
    right: int,
    new: int,
    before: NeighbourSums,
    after: NeighbourSums,
) -> tuple[int, int, int]:
    """Rewrite the text, tally the tokens on both sides, and move the joined seams to the front."""
    cells = text.cells
    left_length, right_length = uint64(text.lengths[left]), uint64(text.lengths[right])
    one = uint64(1)  # Numba checks a signed index for being negative
    joined = met_before = met_after = count = run_end = 0
    for seam in seams[:_AHEAD]:
        _prefetch_neighbours(cells, seam, left_length, right_length)
    for entry in range(len(seams)):
        if entry + _AHEAD < len(seams):
            _prefetch_neighbours(cells, seams[uint64(entry + _AHEAD)], left_length, right_length)
        seam = seams[entry]
        if (cells[seam - one] != left) | (cells[seam] != right):
            continue  # stale: a join leaves only gaps and a newer token where its parts met
        if seam >= run_end:
            count, run_end = run_at(text, seam)
        start, end = seam - left_length, seam + right_length
        met_before = tally_seam(before.sums, before.met, met_before, cells[start - one], count)
        met_after = tally_seam(after.sums, after.met, met_after, cells[end], count)
        cells[seam - one] = cells[seam] = GAP
        cells[start] = cells[end - one] = new
        seams[uint64(joined)] = seam
        joined += 1
    return joined, met_before, met_after


@inline
def _prefetch_neighbours(cells: np.ndarray, seam: int, left_length: int, right_length: int) -> None:
    prefetch(cells, seam - left_length - uint64(1))
    prefetch(cells, seam + right_length)


@borrowing_kernel
def recount(
    text: Text,
    pairs: Pairs,
    before: NeighbourSums,
    met_before: int,
    after: NeighbourSums,
    met_after: int,
    left: int,
    right: int,
    new: int,
) -> None:
    """Move the tallied counts to the new pairs. Each tally's SEAMS then points into the pool."""
    prefetch_rows(pairs, before.met[:met_before], key_of(0, left), key_of(1, 0))
    prefetch_rows(pairs, after.met[:met_after], key_of(right, 0), key_of(0, 1))
    # Where two joins touch, the first saw `left` after it and the second `new` before it.
    touching_count, touching_seams = before.sums[new, COUNT], before.sums[new, SEAMS]
    for token in before.met[:met_before]:
        count, seams = before.sums[token, COUNT], before.sums[token, SEAMS]
        _take_from(pairs, key_of(token, left), count)
        before.sums[token, SEAMS] = offer(pairs, text.lengths, token, new, count, seams)
    for token in after.met[:met_after]:
        count, seams = after.sums[token, COUNT], after.sums[token, SEAMS]
        _take_from(pairs, key_of(right, token), count)
        if token == left:
            count, seams = count - touching_count, seams - touching_seams
        after.sums[token, SEAMS] = offer(pairs, text.lengths, new, token, count, seams)


@inline
def _take_from(pairs: Pairs, key: int, count: int) -> None:
    row = row_of(pairs, key)
    if row != NO_ROW:
        pairs.counts[row] -= count


@borrowing_kernel
def list_new_seams(
    text: Text,
    pool: np.ndarray,
    joined: np.ndarray,
    left: int,
    right: int,
    before: np.ndarray,
    after: np.ndarray,
    bin_entry: int,
) -> None:
    """The seams of pairs that aren't tracked are all written to `pool[bin_entry]`."""
    cells = text.cells
    left_length, right_length = uint64(text.lengths[left]), uint64(text.lengths[right])
    for entry in range(len(joined)):
        if entry + _AHEAD < len(joined):
            prefetch(cells, joined[uint64(entry + _AHEAD)])
        start, end = joined[entry] - left_length, joined[entry] + right_length
        _append(pool, before, cells[start - uint64(1)], start, bin_entry)
        _append(pool, after, cells[end], end, bin_entry)


@inline
def _append(pool: np.ndarray, sums: np.ndarray, token: int, seam: int, bin_entry: int) -> None:
    entry = sums[token, SEAMS]
    pool[uint64(entry + bin_entry * (entry == BIN))] = seam
    sums[token, SEAMS] = entry + (entry != BIN)
