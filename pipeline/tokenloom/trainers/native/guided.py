"""The merge loop for a caller that has a say in each merge, at some microseconds a merge."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tokenloom.trainers.native.apply import apply_merge
from tokenloom.trainers.native.choose import best_row, new_heap, start_over
from tokenloom.trainers.native.index import index_pairs
from tokenloom.trainers.native.learn import check_table
from tokenloom.trainers.native.memory import MAX_CELLS, Sizes
from tokenloom.trainers.native.pairs import NO_ROW, is_complete, is_crowded, new_pairs, prune
from tokenloom.trainers.native.tally import new_tally
from tokenloom.trainers.native.text import lay_out


def guided_merges(
    symbols: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    *,
    alphabet_size: int,
    merges: int,
    allows: Callable[[int, int], bool],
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
        pairs, heap = new_pairs(roomy, min_count=1, longest=MAX_CELLS), new_heap(roomy)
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
