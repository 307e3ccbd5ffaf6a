"""Apply one merge to the text and to the table of pairs, whoever chose it."""

import numpy as np
from numba import uint64

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.trainers.native import tally as tallies
from tokenloom.trainers.native.pairs import (
    BIN,
    NO_ROW,
    Pairs,
    key_of,
    pool_room,
    reaches_floor,
    row_of,
    tokens_of,
    track,
)
from tokenloom.trainers.native.tally import COUNT, SEAMS, Tally
from tokenloom.trainers.native.text import GAP, Text, run_at

_AHEAD = 32
_BATCH = 256


@kernel
def apply_merge(text: Text, pairs: Pairs, before: Tally, after: Tally, row: int, new: int) -> bool:
    """Join the pair of `row` into the token `new`, and append rows for the pairs that this makes.

    If the pool has no room for their seams the result is False: the text is merged all the same,
    but the table must be indexed anew.
    """
    left, right = tokens_of(pairs.keys[row])
    text.lengths[new] = text.lengths[left] + text.lengths[right]
    seams = pairs.pool[pairs.starts[row] : pairs.starts[row] + pairs.sizes[row]]
    joined, met_before, met_after = _join(text, seams, left, right, new, before, after)

    has_room = 2 * joined <= pool_room(pairs)
    if has_room:
        _recount(text, pairs, before, met_before, after, met_after, left, right, new)
        pairs.counts[row] = 0
        _list_new_seams(text, pairs.pool, seams[:joined], left, right, before.sums, after.sums)
    tallies.reset(before, met_before)
    tallies.reset(after, met_after)
    return has_room


@kernel
def _join(
    text: Text, seams: np.ndarray, left: int, right: int, new: int, before: Tally, after: Tally
) -> tuple[int, int, int]:
    """Rewrite the text, tally the tokens on both sides, and move the joined seams to the front."""
    cells = text.cells
    left_length, right_length = uint64(text.lengths[left]), uint64(text.lengths[right])
    one = uint64(1)
    joined = met_before = met_after = count = run_end = 0
    for first in range(0, len(seams), _BATCH):
        # Which seams are stale is unpredictable, so they are sifted out without a branch.
        sifted = joined
        for entry in range(first, min(first + _BATCH, len(seams))):
            prefetch(cells, seams[min(entry + _AHEAD, len(seams) - 1)])
            seam = seams[entry]
            seams[uint64(sifted)] = seam
            sifted += (cells[seam - one] == left) & (cells[seam] == right)
        for entry in range(joined, sifted):
            seam = seams[uint64(entry)]
            if cells[seam - one] != left:  # in `aaa`, the first join takes the middle letter
                continue
            if seam >= run_end:
                count, run_end = run_at(text, seam)
            start, end = seam - left_length, seam + right_length
            met_before = tallies.add(before.sums, before.met, met_before, cells[start - one], count)
            met_after = tallies.add(after.sums, after.met, met_after, cells[end], count)
            cells[seam - one] = cells[seam] = GAP
            cells[start] = cells[end - one] = new
            seams[uint64(joined)] = seam
            joined += 1
    return joined, met_before, met_after


@kernel
def _recount(
    text: Text,
    pairs: Pairs,
    before: Tally,
    met_before: int,
    after: Tally,
    met_after: int,
    left: int,
    right: int,
    new: int,
) -> None:
    """Move the tallied counts to the new pairs. Each tally's SEAMS then points into the pool."""
    # Where two joins touch, the first saw `left` after it and the second `new` before it.
    touching_count, touching_seams = before.sums[new, COUNT], before.sums[new, SEAMS]
    for token in before.met[:met_before]:
        count, seams = before.sums[token, COUNT], before.sums[token, SEAMS]
        _take_from(pairs, key_of(token, left), count)
        before.sums[token, SEAMS] = _offer(text, pairs, token, new, count, seams)
    for token in after.met[:met_after]:
        count, seams = after.sums[token, COUNT], after.sums[token, SEAMS]
        _take_from(pairs, key_of(right, token), count)
        if token == left:
            count, seams = count - touching_count, seams - touching_seams
        after.sums[token, SEAMS] = _offer(text, pairs, new, token, count, seams)


@inline
def _take_from(pairs: Pairs, key: int, count: int) -> None:
    row = row_of(pairs, key)
    if row != NO_ROW:
        pairs.counts[row] -= count


@inline
def _offer(text: Text, pairs: Pairs, left: int, right: int, count: int, seams: int) -> int:
    """Track a new pair if it could be chosen. Returns where its seams go."""
    key, start = key_of(left, right), BIN
    if (
        reaches_floor(pairs, count, key)
        and left != GAP
        and right != GAP
        and text.lengths[left] + text.lengths[right] <= pairs.longest
    ):
        start = track(pairs, key, count, seams)
    return start


@kernel
def _list_new_seams(
    text: Text,
    pool: np.ndarray,
    joined: np.ndarray,
    left: int,
    right: int,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    cells = text.cells
    left_length, right_length = uint64(text.lengths[left]), uint64(text.lengths[right])
    for entry in range(len(joined)):
        prefetch(cells, joined[min(entry + _AHEAD, len(joined) - 1)])
        start, end = joined[entry] - left_length, joined[entry] + right_length
        _append(pool, before, cells[start - uint64(1)], start)
        _append(pool, after, cells[end], end)


@inline
def _append(pool: np.ndarray, sums: np.ndarray, token: int, seam: int) -> None:
    entry = sums[token, SEAMS]
    pool[uint64(entry)] = seam
    sums[token, SEAMS] = entry + (entry != BIN)
