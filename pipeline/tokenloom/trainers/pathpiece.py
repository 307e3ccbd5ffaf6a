"""PathPiece (arXiv 2402.18376): the pieces that leave the shortest paths through the words."""

import math

import numpy as np

from tokenloom.counts.words import Words
from tokenloom.trainers.candidates import Candidates, find_candidates, scored_vocabulary
from tokenloom.trainers.native.shortest import uses_and_excess
from tokenloom.trainers.request import Request, Vocabulary

_DROPPED_A_ROUND = 0.03
# Every token costs 1, and this much of its log frequency breaks ties (MinGram, arXiv 2606.27019).
_TIE_BREAK = 1e-6


def train_pathpiece(words: Words, request: Request) -> Vocabulary:
    candidates = find_candidates(words, request)
    uses, excess = _walk(candidates, request)
    while candidates.surplus:
        candidates.drop(excess, _DROPPED_A_ROUND)
        uses, excess = _walk(candidates, request)
    total = int(uses.sum()) + 1
    scores = {
        candidates.texts[piece]: round(_TIE_BREAK * math.log((uses[piece] + 1) / total) - 1, 9)
        for piece in np.flatnonzero(candidates.alive)
    }
    return scored_vocabulary(scores, request)


def _walk(candidates: Candidates, request: Request) -> tuple[np.ndarray, np.ndarray]:
    in_bytes = candidates.in_bytes
    costs = np.ones(len(candidates.texts), np.int8)
    costs[: len(in_bytes)] = np.where(candidates.alive[: len(in_bytes)], 1, in_bytes)
    return uses_and_excess(candidates.lattice, costs, in_bytes, request.threads)
