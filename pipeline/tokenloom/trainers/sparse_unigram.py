"""Unigram by the native engine, with the sparse pruning of SentencePiece 0.2.3."""

import math

import numpy as np

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.tokenizer.model import best_cut_score
from tokenloom.trainers.candidates import Candidates, find_candidates, scored_vocabulary
from tokenloom.trainers.method import Request, Vocabulary
from tokenloom.trainers.native.lattice import expected_counts

_DROPPED_A_ROUND = 0.25
_LEAST_COUNT = 0.1
_CHANCE_IN_BYTES = 1e-15
_DIGITS = 3


def train_sparse_unigram(
    words: Words, request: Request[ModelConfig], seed_factor: int
) -> Vocabulary:
    candidates = find_candidates(words, request, seed_factor)
    # What a use saves: a piece one token at least, and a character all its bytes but one.
    savings = np.ones(len(candidates.texts))
    savings[: len(candidates.in_bytes)] = candidates.in_bytes - 1
    counts, threshold = _step(candidates, np.ones(len(savings)), request), 0.0
    while candidates.surplus:
        counts = _step(candidates, counts, request)
        worth, before = counts * savings, candidates.alive.copy()
        candidates.drop(worth, _DROPPED_A_ROUND)
        threshold = max(threshold, worth[before & ~candidates.alive].max())
        counts = counts - threshold / savings
    counts = np.maximum(_step(candidates, counts, request), _LEAST_COUNT)
    alive = np.flatnonzero(candidates.alive)
    total = math.fsum(counts[alive])
    scores = {candidates.texts[piece]: math.log(counts[piece] / total) for piece in alive}
    return scored_vocabulary(_reachable(scores), request)


def _step(candidates: Candidates, weights: np.ndarray, request: Request[ModelConfig]) -> np.ndarray:
    weights = np.maximum(weights, _LEAST_COUNT)
    chances = weights / math.fsum(weights[candidates.alive])
    chances[~candidates.alive] = _CHANCE_IN_BYTES
    return expected_counts(candidates.lattice, chances, request.threads)


def _reachable(scores: dict[str, float]) -> dict[str, float]:
    """Raise each piece above the best way to spell it in others, which would waste its slot."""
    raised: dict[str, float] = {}
    for piece in sorted(scores, key=len):
        least = best_cut_score(piece, raised) + 10.0**-_DIGITS
        raised[piece] = round(max(scores[piece], least), _DIGITS) + 0.0
    return raised
