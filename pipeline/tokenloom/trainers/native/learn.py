"""The merge loop: choose, apply, and make room when the table or its pool fills."""

from collections.abc import Callable

import numpy as np

from tokenloom.errors import UserError
from tokenloom.runtime.kernels import borrowing_kernel
from tokenloom.trainers.native.apply import apply_merge
from tokenloom.trainers.native.choose import Heap, best_row, new_heap, start_over
from tokenloom.trainers.native.index import index_pairs
from tokenloom.trainers.native.index_bytes import index_byte_pairs
from tokenloom.trainers.native.memory import MAX_CELLS, Sizes
from tokenloom.trainers.native.pairs import (
    NO_ROW,
    Pairs,
    is_complete,
    is_crowded,
    new_pairs,
    pack,
    pool_room,
    prune,
    tokens_of,
)
from tokenloom.trainers.native.tally import NeighbourSums, new_tally
from tokenloom.trainers.native.text import Text, lay_out

# Why the compiled loop came back.
_PAUSED, _ROWS_FULL, _POOL_FULL, _TABLE_LOST, _NO_PAIR = range(5)

_SEAMS_BETWEEN_PAUSES = 1 << 21  # well under a second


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
    `threads` speeds up only the first count of pairs, for bytes; the merges run on one.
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
    while True:
        may_pack = stop in (_PAUSED, _ROWS_FULL)
        token, stop = _merge_a_while(text, pairs, heap, before, after, parts, token, may_pack)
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
) -> tuple[int, int]:
    """Make tokens from `token` on, and note their `parts`. Returns the next, and why it stopped.

    Without `may_pack`, room was just made, and the first merge goes ahead with what there is.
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
        token += 1
        if not apply_merge(text, pairs, before, after, row, token - 1):
            return token, _TABLE_LOST
        seams += pairs.sizes[row]
        may_pack = True
    return token, _PAUSED
