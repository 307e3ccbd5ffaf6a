"""Sums by neighbouring token, so that the table of pairs is asked once a pair, not once a seam."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from tokenloom.runtime.kernels import inline

COUNT, SEAMS = range(2)


class NeighbourSums(NamedTuple):
    sums: np.ndarray  # a row for each token, all zero between uses
    met: np.ndarray  # the tokens whose rows are in use


def new_tally(tokens: int) -> NeighbourSums:
    return NeighbourSums(np.zeros((tokens, 2), np.int64), np.zeros(tokens + 1, np.uint32))


@inline
def add(sums: np.ndarray, met: np.ndarray, distinct: int, token: int, count: int) -> int:
    """Add one seam beside `token`, and return the new number of distinct tokens met."""
    seams = sums[token, SEAMS]
    sums[token, COUNT] += count
    sums[token, SEAMS] = seams + 1
    met[uint64(distinct)] = token  # stays only if it is new, which spares a branch
    return distinct + (seams == 0)


@inline
def reset(tally: NeighbourSums, distinct: int) -> None:
    for token in tally.met[:distinct]:
        tally.sums[token, COUNT] = tally.sums[token, SEAMS] = 0
