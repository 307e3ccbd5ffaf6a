"""The merge loop: choose, apply, and make room when the table or its pool fills.

Only pairs whose count is at a *bar* near the highest are in the heap, which so stays in the cache;
the bar drops when the heap empties. An entry's count is corrected when it gets to the top.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tokenloom.errors import UserError
from tokenloom.runtime.kernels import borrowing_kernel, inline
from tokenloom.trainers.native import shared
from tokenloom.trainers.native.apply import NeighbourSums, apply_merge, new_tally
from tokenloom.trainers.native.index import index_byte_pairs, index_pairs
from tokenloom.trainers.native.memory import MAX_CELLS, Sizes
from tokenloom.trainers.native.pairs import (
    FLOOR_COUNT,
    NO_ROW,
    ROWS,
    Pairs,
    is_complete,
    is_crowded,
    new_pairs,
    pack,
    pool_room,
    prune,
    reaches_floor,
    row_of,
    tokens_of,
)
from tokenloom.trainers.native.text import Text, lay_out

_SIZE, _ROWS_SEEN, _BAR = range(3)
# Why the compiled loop came back.
_PAUSED, _ROWS_FULL, _POOL_FULL, _TABLE_LOST, _NO_PAIR, _MANY_SEAMS = range(6)

_SEAMS_BETWEEN_PAUSES = 1 << 21  # well under a second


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


def learn_merges(
    symbols: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    *,
    alphabet_size: int,
    merges: int,
    min_frequency: int = 0,
    max_token_length: int | None = None,
    threads: int = 1,
    on_progress: Callable[[int], None] | None = None,
) -> np.ndarray:
    """Learn up to `merges` merges, as rows of (left id, right id).

    Word `w` is `symbols[offsets[w]:offsets[w + 1]]` and occurs `counts[w]` times. Merge `k` makes
    the id `alphabet_size + k`. Each joins the commonest pair, and of several the one with the
    lowest ids. `max_token_length` is in symbols. `on_progress` gets the number of merges so far.
    `threads` share the merges that have many seams, and for bytes the first count of pairs.
    """
    sizes = Sizes.for_table(len(counts), len(symbols), merges=merges, alphabet_size=alphabet_size)
    check_table(symbols, offsets, counts, alphabet_size, sizes)
    text = lay_out(symbols, offsets, counts, sizes)
    longest = MAX_CELLS if max_token_length is None else max_token_length
    pairs = new_pairs(sizes, min_count=max(1, min_frequency), longest=longest)
    heap, before, after = new_heap(sizes), new_tally(sizes.tokens), new_tally(sizes.tokens)
    parts = np.empty((sizes.tokens, 2), np.int32)

    if alphabet_size <= 256:
        index_byte_pairs(text, pairs, threads=threads)
    else:
        index_pairs(text, pairs, before)

    first_token = token = 1 + alphabet_size
    stop = _PAUSED
    with ThreadPoolExecutor(max(threads - 1, 1)) as pool:
        merger = shared.SharedMerger(text, pairs, alphabet_size, threads, pool)
        while True:
            may_pack = stop in (_PAUSED, _ROWS_FULL)
            many = 2 * shared.LEAST_PART if token < merger.tokens else MAX_CELLS
            token, stop = _merge_a_while(
                text, pairs, heap, before, after, parts, token, may_pack, many
            )
            if stop == _MANY_SEAMS:
                apply = merger.apply if token < merger.tokens else partial(apply_merge, text, pairs)
                stop = (
                    _PAUSED if apply(before, after, best_row(heap, pairs), token) else _TABLE_LOST
                )
                token += 1
            if on_progress:
                on_progress(token - first_token)
            if token == sizes.tokens or (stop == _NO_PAIR and is_complete(pairs)):
                return parts[first_token:token] - 1
            if stop != _PAUSED:
                if not _make_room(pairs, sizes, stop):
                    index_pairs(text, pairs, before)
                start_over(heap)


def _make_room(pairs: Pairs, sizes: Sizes, stop: int) -> bool:
    """Remove what stopped the loop, if that can be done without indexing the text anew."""
    if stop == _ROWS_FULL:
        prune(pairs)
        return True
    if stop == _POOL_FULL:
        prune(pairs)
        pack(pairs)
        return pool_room(pairs) >= sizes.spare_seams // 2  # else stale seams fill it
    return False


def check_table(
    symbols: np.ndarray, offsets: np.ndarray, counts: np.ndarray, alphabet_size: int, sizes: Sizes
) -> None:
    """The kernels check no bounds, so what would lead them astray is refused here."""
    if sizes.cells > MAX_CELLS:
        raise UserError(
            f"The corpus has {len(counts):,} distinct words of {len(symbols):,} symbols, and BPE "
            f"takes {MAX_CELLS - 1:,} of both together. Set memory=24GB or less to thin the table."
        )
    if len(offsets) != len(counts) + 1 or offsets[0] < 0 or offsets[-1] > len(symbols):
        raise ValueError("offsets must bound one word for each count, within symbols")
    if np.any(offsets[1:] < offsets[:-1]):
        raise ValueError("offsets must not decrease")
    if counts.min(initial=1) < 1:
        raise ValueError("counts must be positive")
    if len(symbols) and not 0 <= int(symbols.min()) <= int(symbols.max()) < alphabet_size:
        raise ValueError(f"symbols must lie in [0, {alphabet_size})")


@borrowing_kernel
def _merge_a_while(
    text: Text,
    pairs: Pairs,
    heap: Heap,
    before: NeighbourSums,
    after: NeighbourSums,
    parts: np.ndarray,
    token: int,
    may_pack: bool,
    many: int,
) -> tuple[int, int]:
    """Make tokens from `token` on, and note their `parts`. Returns the next, and why it stopped.

    Without `may_pack`, room was just made, and the first merge goes ahead with what there is.
    A merge with `many` seams is noted, but left to the caller.
    """
    seams = 0
    while token < len(parts) and seams < _SEAMS_BETWEEN_PAUSES:
        if is_crowded(pairs):
            return token, _ROWS_FULL
        row = best_row(heap, pairs)
        if row == NO_ROW:
            return token, _NO_PAIR
        if may_pack and pool_room(pairs) < 2 * pairs.sizes[row]:
            return token, _POOL_FULL
        parts[token, 0], parts[token, 1] = tokens_of(pairs.keys[row])
        if pairs.sizes[row] >= many:
            return token, _MANY_SEAMS
        token += 1
        if not apply_merge(text, pairs, before, after, row, token - 1):
            return token, _TABLE_LOST
        seams += pairs.sizes[row]
        may_pack = True
    return token, _PAUSED


def guided_merges(
    symbols: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    *,
    alphabet_size: int,
    merges: int,
    allows: Callable[[int, int], bool],
    min_frequency: int = 0,
    max_token_length: int | None = None,
) -> Iterator[tuple[int, int, int]]:
    """Yield (left id, right id, count) as `learn_merges` would choose among the allowed pairs.

    `allows` is asked once the merges before have been yielded. What it refuses must stay refused.
    """
    sizes = Sizes.for_table(len(counts), len(symbols), merges=merges, alphabet_size=alphabet_size)
    check_table(symbols, offsets, counts, alphabet_size, sizes)
    text = lay_out(symbols, offsets, counts, sizes)
    before, after = new_tally(sizes.tokens), new_tally(sizes.tokens)
    refused: set[int] = set()
    token = 1 + alphabet_size
    while token < sizes.tokens:
        # Indexing brings the refused pairs back, and they must not crowd out the others.
        roomy = replace(sizes, kept_pairs=sizes.kept_pairs + 2 * len(refused))
        longest, heap = max_token_length or MAX_CELLS, new_heap(roomy)
        pairs = new_pairs(roomy, min_count=max(1, min_frequency), longest=longest)
        index_pairs(text, pairs, before)
        intact = True
        while intact and token < sizes.tokens:
            if is_crowded.py_func(pairs):  # type: ignore[attr-defined]
                prune(pairs)
                start_over(heap)
            row = best_row(heap, pairs)
            if row == NO_ROW:
                if is_complete(pairs):
                    return
                break
            key = int(pairs.keys[row])
            left, right = (number - 1 for number in divmod(key, 2**32))
            if key in refused or not allows(left, right):
                refused.add(key)
                pairs.counts[row] = 0
                continue
            yield left, right, int(pairs.counts[row])
            intact = apply_merge(text, pairs, before, after, row, token)
            token += 1
        del pairs, heap
