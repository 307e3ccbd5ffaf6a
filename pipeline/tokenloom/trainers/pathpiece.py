"""PathPiece (arXiv 2402.18376): the pieces that leave the shortest paths through the words."""

import math
from typing import TYPE_CHECKING

from tokenloom.trainers.method import Method, Request, Vocabulary
from tokenloom.trainers.unigram import UnigramKeys, rounded

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


_DROPPED_A_ROUND = 0.03
# Every token costs 1, and this much of its log frequency breaks ties (MinGram, arXiv 2606.27019).
_TIE_BREAK = 1e-6


def train_pathpiece(words: "Words", request: Request[UnigramKeys]) -> Vocabulary:
    import numpy as np

    from tokenloom.trainers.candidates import find_candidates, scored_vocabulary
    from tokenloom.trainers.native.lattice import uses_and_excess

    candidates = find_candidates(words, request, PATHPIECE.seed_factor)
    in_bytes, costs = candidates.in_bytes, np.ones(len(candidates.texts), np.int8)
    while True:
        costs[: len(in_bytes)] = np.where(candidates.alive[: len(in_bytes)], 1, in_bytes)
        uses, excess = uses_and_excess(candidates.lattice, costs, in_bytes, request.threads)
        if not candidates.surplus:
            break
        candidates.drop(excess, _DROPPED_A_ROUND)
    total = int(uses.sum()) + 1
    scores = {
        candidates.texts[piece]: round(_TIE_BREAK * math.log((uses[piece] + 1) / total) - 1, 9)
        for piece in np.flatnonzero(candidates.alive)
    }
    return rounded(scored_vocabulary(scores, request), request.model)


PATHPIECE: Method[UnigramKeys] = Method(
    "pathpiece", train_pathpiece, UnigramKeys, stored_as="Unigram", seed_factor=2, faint_scores=True
)
