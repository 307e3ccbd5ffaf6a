"""Apply a merge that has many seams on several threads, with the very result of `apply_merge`.

Its list of seams is ascending, so it is cut into parts between joins that don't touch. Each thread
joins one part and tallies by itself. The tallies are added up, and each thread then lists its new
seams after those of the parts before it.
"""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from tokenloom.runtime.kernels import borrowing_kernel
from tokenloom.trainers.native.apply import (
    COUNT,
    SEAMS,
    NeighbourSums,
    join_seams,
    list_new_seams,
    new_tally,
    recount,
    reset_tally,
)
from tokenloom.trainers.native.memory import GRID_BYTES
from tokenloom.trainers.native.pairs import BIN, POOL_END, Pairs
from tokenloom.trainers.native.text import Text

LEAST_PART = 10_000
"""In seams. Handing fewer to a thread takes longer than joining them."""
_MOST_MERGES = 4096  # later ones have few seams
_TALLY_BYTES_A_TOKEN = 40
_CACHE_LINE = 16  # in entries of the pool


class _Part:
    """One thread's tallies, and its share of the merge at hand."""

    def __init__(self, tokens: int, bin_entry: int) -> None:
        self.before, self.after = new_tally(tokens), new_tally(tokens)
        self.bin_entry = bin_entry  # its own, or all would fight for one line of the cache
        self.seams = np.empty(0, np.uint32)
        self.met_before = self.met_after = 0


class SharedMerger:
    """For the tokens under `self.tokens`. Its tallies take the room of the first count's grids."""

    def __init__(
        self, text: Text, pairs: Pairs, alphabet: int, threads: int, pool: Executor
    ) -> None:
        self._text, self._pairs, self._pool = text, pairs, pool
        tokens = min(1 + alphabet + _MOST_MERGES, len(text.lengths))
        threads = min(threads, GRID_BYTES // (_TALLY_BYTES_A_TOKEN * tokens))
        self.tokens = tokens if threads > 1 else 0
        bins = (len(pairs.pool) - 1 - thread * _CACHE_LINE for thread in range(threads))
        self._parts = [_Part(self.tokens, entry) for entry in bins]

    def apply(self, before: NeighbourSums, after: NeighbourSums, row: int, new: int) -> bool:
        text, pairs = self._text, self._pairs
        left, right = divmod(int(pairs.keys[row]), 2**32)
        text.lengths[new] = text.lengths[left] + text.lengths[right]

        def join(part: _Part) -> None:
            joined, part.met_before, part.met_after = join_seams(
                text, part.seams, left, right, new, part.before, part.after
            )
            part.seams = part.seams[:joined]

        def list_seams(part: _Part) -> None:
            sums = part.before.sums, part.after.sums
            list_new_seams(text, pairs.pool, part.seams, left, right, *sums, part.bin_entry)

        parts = self._divide(row, int(text.lengths[new]))
        self._run(join, parts)
        met_before = met_after = 0
        for part in parts:
            met_before = _add(before, met_before, part.before, part.met_before)
            met_after = _add(after, met_after, part.after, part.met_after)
        needed = sum(2 * len(part.seams) + _CACHE_LINE for part in parts)
        if has_room := needed <= len(pairs.pool) - int(pairs.state[POOL_END]):
            recount(text, pairs, before, met_before, after, met_after, left, right, new)
            pairs.counts[row] = 0
            for part in parts:
                # Where two joins touch, the seam between them is listed once, by the second.
                part.after.sums[left, SEAMS] -= part.before.sums[new, SEAMS]
                _share(before, part.before, part.met_before)
                _share(after, part.after, part.met_after)
            self._run(list_seams, parts)
        _reset(before, met_before, after, met_after)
        for part in parts:
            _reset(part.before, part.met_before, part.after, part.met_after)
        return has_room

    def _divide(self, row: int, span: int) -> list[_Part]:
        seams = self._pairs.pool[self._pairs.starts[row] :][: self._pairs.sizes[row]]
        parts = self._parts[: len(seams) // LEAST_PART]
        cuts = [_apart(seams, at * len(seams) // len(parts), span) for at in range(1, len(parts))]
        for part, own in zip(parts, np.split(seams, cuts), strict=True):
            part.seams = own
        return parts

    def _run(self, work: Callable[[_Part], None], parts: list[_Part]) -> None:
        others = [self._pool.submit(work, part) for part in parts[1:]]
        work(parts[0])
        for future in others:
            future.result()


@borrowing_kernel
def _apart(seams: np.ndarray, at: int, span: int) -> int:
    """The first entry from `at` on whose join neither reads nor writes what the one before does."""
    while at < len(seams) and seams[at] - seams[at - 1] <= span:
        at += 1
    return at


@borrowing_kernel
def _add(total: NeighbourSums, distinct: int, part: NeighbourSums, met: int) -> int:
    """Returns the new number of distinct tokens in `total`."""
    for token in part.met[:met]:
        total.met[distinct] = token
        distinct += total.sums[token, SEAMS] == 0
        total.sums[token, COUNT] += part.sums[token, COUNT]
        total.sums[token, SEAMS] += part.sums[token, SEAMS]
    return distinct


@borrowing_kernel
def _share(total: NeighbourSums, part: NeighbourSums, met: int) -> None:
    """Give a part the next stretch of each list that `total` points to."""
    for token in part.met[:met]:
        start, seams = total.sums[token, SEAMS], part.sums[token, SEAMS]
        part.sums[token, SEAMS] = start
        total.sums[token, SEAMS] = BIN if start == BIN else start + seams


@borrowing_kernel
def _reset(before: NeighbourSums, met_before: int, after: NeighbourSums, met_after: int) -> None:
    reset_tally(before, met_before)
    reset_tally(after, met_after)
