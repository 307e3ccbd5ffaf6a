"""Choose between tokenizers: ranks among those of one size, and the best size for a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.measure.evaluation.records import BestSize, Figures, TokenizerFacts
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer

SAME_SIZE = 1.05
"""Vocabularies up to so many times the smallest of them are of one size, as 32,000 and 32,768."""
TOKENS_A_PARAMETER = 20
LEAST_SIGHTINGS = 100
_RARE_SHARE = 0.1


@dataclass(frozen=True)
class PlannedModel:
    """The transformer that the user means to train."""

    hidden_size: int
    layers: int
    training_tokens: int

    @classmethod
    def of(cls, width: int, layers: int | None, training_tokens: int | None) -> "PlannedModel":
        """What isn't given is as in common models: 14 layers at a width of 768, 32 at 4,096."""
        layers = layers or max(round(math.sqrt(width) / 2), 1)
        return cls(width, layers, training_tokens or TOKENS_A_PARAMETER * 12 * layers * width**2)

    @property
    def body_parameters(self) -> int:
        return 12 * self.layers * self.hidden_size**2


def keeps_text(total: Figures) -> bool:
    """Dropping case, accents or indentation saves tokens too, though no letter is lost."""
    return not total["lossy"] and total["round_trip_share"] == 1


def size_classes(sizes: Sequence[int]) -> list[int]:
    """For each size, the smallest that counts as the same."""
    smallest, classes = 0, {}
    for size in sorted(sizes):
        classes[size] = smallest = size if size > smallest * SAME_SIZE else smallest
    return [classes[size] for size in sizes]


def ranks(classes: Sequence[int], totals: Sequence[Figures]) -> list[int | None]:
    """Each one's place by tokens among those of its size that keep the text. Ties share one."""
    kept = [(size, t["tokens"]) for size, t in zip(classes, totals, strict=True) if keeps_text(t)]
    return [
        1 + sum(other == size and tokens < total["tokens"] for other, tokens in kept)
        if keeps_text(total)
        else None
        for size, total in zip(classes, totals, strict=True)
    ]


def rare_frequency(tokenizer: EvaluatedTokenizer, seen: np.ndarray, weighed: np.ndarray) -> float:
    """The mean share of the text's tokens that one of the rarest tenth of the vocabulary takes.

    `seen` and `weighed` say how often each id occurred, before and after the mix. By Good and
    Turing's estimate, the tokens that never occurred share what those that occurred once have.
    """
    ids = [index for index, token in tokenizer.tokens.items() if token.kind == "piece"]
    seen, counts = seen[ids], weighed[ids].astype(float)
    if not counts.any():
        return 0.0
    if (unseen := counts == 0).any():
        counts[unseen] = min(counts[seen == 1].sum() / unseen.sum(), counts[~unseen].min())
    return float(np.sort(counts)[: math.ceil(_RARE_SHARE * len(ids))].mean() / weighed.sum())


def best_size(model: PlannedModel, facts: Sequence[TokenizerFacts]) -> BestSize | None:
    """The tokenizer that takes least compute, of those whose rare rows would be trained."""
    ranked = sorted((f for f in facts if f["rank"]), key=lambda each: each["flops_per_byte"] or 0)
    sizes = sorted({each["size_class"] for each in ranked})
    if len(sizes) < 2:
        return None
    trained = [each for each in ranked if (each["rare_sightings"] or 0) >= LEAST_SIGHTINGS]
    best = (trained or [each for each in ranked if each["size_class"] == sizes[0]])[0]
    return {
        "tokenizer": best["tokenizer"],
        "vocab_size": best["vocab_size"],
        "cheapest": ranked[0]["tokenizer"],
        "edge": {sizes[0]: "smallest", sizes[-1]: "largest"}.get(best["size_class"]),
        "layers": model.layers,
        "body_parameters": model.body_parameters,
        "training_tokens": model.training_tokens,
        "least_sightings": LEAST_SIGHTINGS,
    }
