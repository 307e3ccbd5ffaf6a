"""All words in one array of cells, with a gap before and after each.

A token covers one cell for each of its symbols. Its first and last cell hold its number, so its
neighbours are found without links. A *seam* is the place of a token's first cell, seen as the
point where it meets the token before: a pair stands at seam `s` if cells `s - 1` and `s` hold it.

Words of the same count lie together in a *run*, so a place tells the count and no cell stores it.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline
from tokenloom.trainers.native.memory import Sizes

GAP = 0  # so a token's number here is its id + 1

_SHARED_RUNS = 256  # words that occur more often are few, and each is a run by itself
BLOCK = 256


class Text(NamedTuple):
    cells: np.ndarray
    lengths: np.ndarray  # of each token, in cells
    run_ends: np.ndarray
    run_counts: np.ndarray
    first_runs: np.ndarray  # the run in which each block of cells starts


def lay_out(symbols: np.ndarray, offsets: np.ndarray, counts: np.ndarray, sizes: Sizes) -> Text:
    """Copy the words that hold a pair into a new text."""
    cells = np.zeros(sizes.cells, f"uint{8 * sizes.cell_bytes}")
    runs = _SHARED_RUNS + np.count_nonzero(counts > _SHARED_RUNS)
    run_ends, run_counts = np.zeros(runs, np.uint32), np.zeros(runs, np.int64)
    run_counts[:_SHARED_RUNS] = np.arange(1, _SHARED_RUNS + 1)

    _measure_runs(offsets, counts, run_ends, run_counts)
    places = np.concatenate([[1], run_ends[:_SHARED_RUNS]])
    _copy_words(symbols, offsets, counts, places, cells)

    used = int(run_ends[-1])
    blocks = np.arange(0, used, BLOCK, dtype=np.uint32)
    first_runs = np.searchsorted(run_ends, blocks, side="right").astype(np.uint32)
    return Text(cells[:used], np.ones(sizes.tokens, np.uint32), run_ends, run_counts, first_runs)


@inline
def run_at(text: Text, place: int) -> tuple[int, int]:
    """The count of the word at `place`, and the place up to which all words have that count."""
    run = int64(text.first_runs[place // BLOCK])
    while text.run_ends[run] <= place:
        run += 1
    return text.run_counts[run], int64(text.run_ends[run])


@borrowing_kernel
def _measure_runs(
    offsets: np.ndarray, counts: np.ndarray, run_ends: np.ndarray, run_counts: np.ndarray
) -> None:
    own_run = _SHARED_RUNS
    for word in range(len(counts)):
        run = counts[word] - 1
        if run >= _SHARED_RUNS:
            run, own_run = own_run, own_run + 1
            run_counts[run] = counts[word]
        length = offsets[word + 1] - offsets[word]
        if length > 1:
            run_ends[run] += length + 1
    end = 1
    for run in range(len(run_ends)):
        end += run_ends[run]
        run_ends[run] = end


@borrowing_kernel
def _copy_words(
    symbols: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    cells: np.ndarray,
) -> None:
    for word in range(len(counts)):
        start, length = offsets[word], offsets[word + 1] - offsets[word]
        if length > 1:
            shelf = min(counts[word] - 1, _SHARED_RUNS)
            place = places[shelf]
            for step in range(length):
                cells[uint64(place + step)] = symbols[uint64(start + step)] + 1
            places[shelf] = place + length + 1
