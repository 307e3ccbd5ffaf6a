"""Apply a merge that has many seams on several threads, with the very result of `apply_merge`.

Its list of seams is ascending, so it is cut into parts between joins that don't touch. Each thread
joins one part and tallies by itself. The tallies are added up, and each thread then lists its new
seams after those of the parts before it.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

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
from tokenloom.trainers.native.pairs import BIN, Pairs, pool_room, tokens_of
from tokenloom.trainers.native.text import Text

Result = TypeVar("Result")

LEAST_PART = 10_000
"""In seams. Handing fewer to a thread takes longer than joining them."""
_MOST_MERGES = 4096  # later ones have few seams
_TALLY_BYTES_A_TOKEN = 40
_CACHE_LINE = 16  # in entries of the pool


class SharedMerger:
    """For the tokens under `self.tokens`. Its tallies take the room of the first count's grids."""

    def __init__(
        self, text: Text, pairs: Pairs, alphabet: int, threads: int, pool: Executor
    ) -> None:
        self._text, self._pairs, self._pool = text, pairs, pool
        tokens = min(1 + alphabet + _MOST_MERGES, len(text.lengths))
        threads = min(threads, GRID_BYTES // (_TALLY_BYTES_A_TOKEN * tokens))
        self.tokens = tokens if threads > 1 else 0
        self._tallies = [(new_tally(self.tokens), new_tally(self.tokens)) for _ in range(threads)]

    def apply(self, before: NeighbourSums, after: NeighbourSums, row: int, new: int) -> bool:
        text, pairs = self._text, self._pairs
        left, right = tokens_of.py_func(int(pairs.keys[row]))  # type: ignore[attr-defined]
        text.lengths[new] = text.lengths[left] + text.lengths[right]
        seams = pairs.pool[pairs.starts[row] :][: pairs.sizes[row]]
        cuts = np.linspace(0, len(seams), min(len(self._tallies), len(seams) // LEAST_PART) + 1)
        parts = np.split(
            seams, [_apart(seams, int(at), int(text.lengths[new])) for at in cuts[1:-1]]
        )
        tallies = self._tallies[: len(parts)]

        joins = self._each(
            lambda at: join_seams(text, parts[at], left, right, new, *tallies[at]), parts
        )
        met = 0, 0
        for (own_before, own_after), (_, met_before, met_after) in zip(tallies, joins, strict=True):
            met = (
                _add(before, met[0], own_before, met_before),
                _add(after, met[1], own_after, met_after),
            )
        needed = 2 * sum(joined for joined, _, _ in joins) + _CACHE_LINE * len(parts)
        if has_room := needed <= pool_room.py_func(pairs):  # type: ignore[attr-defined]
            recount(text, pairs, before, met[0], after, met[1], left, right, new)
            pairs.counts[row] = 0
            for (own_before, own_after), (_, met_before, met_after) in zip(
                tallies, joins, strict=True
            ):
                # Where two joins touch, the seam between them is listed once, by the second.
                own_after.sums[left, SEAMS] -= own_before.sums[new, SEAMS]
                _share(before, own_before, met_before)
                _share(after, own_after, met_after)

            def list_part(at: int) -> None:
                # Each has a bin of its own, or they would fight for one line of the cache.
                own_bin, sums = (
                    len(pairs.pool) - 1 - at * _CACHE_LINE,
                    [t.sums for t in tallies[at]],
                )
                list_new_seams(
                    text, pairs.pool, parts[at][: joins[at][0]], left, right, *sums, own_bin
                )

            self._each(list_part, parts)
        for both, counts in zip([(before, after), *tallies], [(0, *met), *joins], strict=True):
            for tally, distinct in zip(both, counts[1:], strict=True):
                _reset(tally, distinct)
        return bool(has_room)

    def _each(self, work: Callable[[int], Result], parts: list[np.ndarray]) -> list[Result]:
        others = [self._pool.submit(work, at) for at in range(1, len(parts))]
        return [work(0), *(future.result() for future in others)]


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
def _reset(tally: NeighbourSums, distinct: int) -> None:
    reset_tally(tally, distinct)
