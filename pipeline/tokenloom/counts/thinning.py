"""Shrink a table without bias: a word of count c under T stays with chance c / T, and counts T."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tokenloom.counts.word_hash import uniform

_SEED = 2
# 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16 and so on: four steps to a doubling.
_THRESHOLDS = np.unique(np.round(2 ** (np.arange(240) / 4))).astype(np.int64)


def thin(words: pa.Array, counts: np.ndarray, threshold: int) -> np.ndarray:
    rare = np.flatnonzero(counts < threshold)
    stays = uniform(words.take(rare), _SEED) * threshold < counts[rare]
    thinned = counts.copy()
    thinned[rare] = stays * threshold
    return thinned


def histogram(lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Words and their bytes, plain and weighted, between the thresholds. Histograms add up."""
    lengths, counts = lengths[counts > 0], counts[counts > 0]
    steps = np.searchsorted(_THRESHOLDS, counts, side="right") - 1
    weights = (None, lengths, counts, counts * lengths)
    return np.array([np.bincount(steps, each, len(_THRESHOLDS)) for each in weights])


def least_threshold(sums: np.ndarray, fits: Callable[[int, int], bool]) -> int | None:
    """The least T at which the words and bytes expected to stay fit, given their histogram."""
    for step, threshold in enumerate(_THRESHOLDS.tolist()):
        words, size = sums[:2, step:].sum(axis=1) + sums[2:, :step].sum(axis=1) / threshold
        if fits(int(words), int(size)):
            return threshold if words >= 1 else None
    return None
