"""A merge loop in which each group of words has its own best pair, and a merge applies to all.

The words lie in the order of their groups, in cells as in `text.py`. Every pair has one ascending
list of its seams, so a group's seams are a stretch of it. Counts are never updated: they only
fall, so a pair is counted anew when it gets to the top of a heap.
"""

import heapq
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import int64
from numba.typed import List

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.trainers.native.pairs import key_of, tokens_of
from tokenloom.trainers.native.text import BLOCK, GAP, Text, run_at

MAX_GROUPED_CELLS = 2**32 // 6 - 1  # places in the pool are 32 bits
_BEFORE, _AFTER = -1, 0  # from a seam, the cell of the token on that side

Heaps = list[list[tuple[int, int, int]]]


class _State(NamedTuple):
    text: Text
    group_ends: np.ndarray
    tokens: np.ndarray  # in each group, as the text now stands
    spans: np.ndarray  # for each heap, the first place that it counts and the one after the last
    pool: np.ndarray  # its first entry is how much is used; a list is its size, then its seams
    sizes: np.ndarray  # scratch, by token
    met: np.ndarray
    limits: np.ndarray  # the least count, and the most symbols in a token


class GroupedMerges:
    """Groups before `trained` have a heap each, and one more heap counts them all together."""

    def __init__(
        self,
        ids: np.ndarray,
        offsets: np.ndarray,
        counts: np.ndarray,
        groups: np.ndarray,
        *,
        all_groups: int,
        trained: int,
        alphabet_size: int,
        merges: int,
        min_frequency: int,
        max_token_length: int,
        pooled: bool,
        allows: Callable[[int, int], bool] | None = None,
    ) -> None:
        """The words must be sorted by group; sorting them by count within it saves time."""
        tokens = 1 + alphabet_size + merges
        cells = np.insert(ids.astype(np.uint32) + 1, offsets, GAP)
        ends = offsets[1:] + np.arange(2, len(offsets) + 1)
        last_of_run = np.flatnonzero(np.diff(counts, append=-1))
        first_runs = np.searchsorted(ends[last_of_run], np.arange(0, len(cells), BLOCK), "right")
        lengths = np.ones(tokens, np.uint32)
        text = Text(cells, lengths, ends[last_of_run], counts[last_of_run], first_runs)
        firsts = np.searchsorted(groups, np.arange(all_groups + 1))
        edges = np.append(1, ends)[firsts]
        spans = [*pairwise(edges[: trained + 1]), (1, edges[trained] * pooled)]
        self.symbols = np.diff(np.append(0, np.cumsum(np.diff(offsets) * counts))[firsts])
        self.tokens = self.symbols.copy()
        # Each join makes two seams, and a list has at least one. Untouched pages cost nothing.
        pool = np.empty(6 * len(cells) + 1, np.uint32)
        pool[0] = 1
        scratch = np.zeros((2, tokens + 1), np.int64)
        limits = np.array([max(min_frequency, 1), max_token_length])
        self._state = _State(
            text, edges[1:], self.tokens, np.array(spans), pool, scratch[0], scratch[1], limits
        )
        self._heaps, self._next = _start(self._state, alphabet_size), 1 + alphabet_size
        self._allows = allows

    def best_count(self, heap: int) -> int:
        """How often the best allowed pair of a heap occurs there; 0 if there is none."""
        while True:
            count, left, right = _best(self._state, self._heaps, heap)
            if not (count and self._allows) or self._allows(left - 1, right - 1):
                return count
            _refuse(self._heaps, heap)

    def merge_best(self, heap: int) -> tuple[int, int]:
        """Merge the pair that `best_count` has just found."""
        left, right = _merge(self._state, self._heaps, heap, self._next)
        self._next += 1
        return left - 1, right - 1

    def end_pooling(self) -> None:
        self._state.spans[-1] = 0


@kernel
def _start(state: _State, alphabet_size: int) -> Heaps:
    heaps, cells = List(), state.text.cells
    for _ in state.spans:
        heap = List([(0, 0, 0)])  # (minus the count, the pair's key, its list)
        heap.pop()
        heaps.append(heap)
    ends = np.zeros(alphabet_size + 2, np.int64)
    for token in cells[:-1]:
        ends[token + 1] += 1
    ends = np.cumsum(ends)
    seams = np.empty(len(cells), np.uint32)
    for seam in range(1, len(cells)):
        seams[ends[cells[seam - 1]]] = seam
        ends[cells[seam - 1]] += 1
    for left in range(GAP + 1, alphabet_size + 1):
        _list_pairs(state, heaps, seams[ends[left - 1] : ends[left]], left, _AFTER)
    return heaps


@kernel
def _list_pairs(state: _State, heaps: Heaps, seams: np.ndarray, token: int, side: int) -> None:
    """List the pairs of `token` and each of its neighbours on one side, and offer them."""
    cells, lengths, pool, sizes = state.text.cells, state.text.lengths, state.pool, state.sizes
    distinct = 0
    for seam in seams:
        state.met[distinct] = cells[seam + side]
        distinct += sizes[cells[seam + side]] == 0
        sizes[cells[seam + side]] += 1
    start = end = int64(pool[0])
    for other in state.met[:distinct]:
        pool[end] = sizes[other]
        sizes[other], end = end + 1, end + 1 + sizes[other]
    pool[0] = end
    for seam in seams:
        pool[sizes[cells[seam + side]]] = seam
        sizes[cells[seam + side]] += 1
    for other in state.met[:distinct]:
        if other != GAP and lengths[token] + lengths[other] <= state.limits[1]:
            key = key_of(token, other) if side == _AFTER else key_of(other, token)
            _offer(state, heaps, key, start)
        start, sizes[other] = sizes[other], 0


@kernel
def _offer(state: _State, heaps: Heaps, key: int, listed: int) -> None:
    seams, spans = _seams(state.pool, listed), state.spans
    entry = group = in_all = 0
    while entry < len(seams):
        while state.group_ends[group] <= seams[entry]:
            group += 1
        if group >= len(spans) - 1:
            break
        count = 0
        while entry < len(seams) and seams[entry] < state.group_ends[group]:
            count += run_at(state.text, seams[entry])[0]
            entry += 1
        in_all += count
        if count >= state.limits[0]:
            heapq.heappush(heaps[group], (-count, key, listed))
    if spans[-1, 1] and in_all >= state.limits[0]:
        heapq.heappush(heaps[len(spans) - 1], (-in_all, key, listed))


@inline
def _seams(pool: np.ndarray, listed: int) -> np.ndarray:
    return pool[listed + 1 : listed + 1 + pool[listed]]


@kernel
def _best(state: _State, heaps: Heaps, which: int) -> tuple[int, int, int]:
    heap, text = heaps[which], state.text
    while len(heap):
        claimed, key, listed = heap[0]
        (left, right), seams, count = tokens_of(key), _seams(state.pool, listed), 0
        first, last = np.searchsorted(seams, state.spans[which])
        for seam in seams[first:last]:
            if text.cells[seam - 1] == left and text.cells[seam] == right:
                count += run_at(text, seam)[0]
        if count == -claimed:
            return count, left, right
        if count >= state.limits[0]:
            heapq.heapreplace(heap, (-count, key, listed))
        else:
            heapq.heappop(heap)
    return 0, 0, 0


@kernel
def _refuse(heaps: Heaps, which: int) -> None:
    heapq.heappop(heaps[which])


@kernel
def _merge(state: _State, heaps: Heaps, which: int, new: int) -> tuple[int, int]:
    _, key, listed = heapq.heappop(heaps[which])
    (left, right), text = tokens_of(key), state.text
    cells, lengths, seams = text.cells, text.lengths, _seams(state.pool, listed)
    lengths[new] = lengths[left] + lengths[right]
    starts, joined, group = np.empty(len(seams), np.uint32), 0, 0
    for seam in seams:
        if cells[seam - 1] == left and cells[seam] == right:
            while state.group_ends[group] <= seam:
                group += 1
            state.tokens[group] -= run_at(text, seam)[0]
            starts[joined] = start = seam - lengths[left]
            cells[seam - 1] = cells[seam] = GAP
            cells[start] = cells[start + lengths[new] - 1] = new
            joined += 1
    starts = starts[:joined]
    ends = (starts + lengths[new]).astype(np.uint32)
    _list_pairs(state, heaps, starts, new, _BEFORE)
    _list_pairs(state, heaps, ends[cells[ends] != new], new, _AFTER)  # those were listed just now
    return left, right
