"""From sums to the figures of a row. A figure that has no meaning for a row is None."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.measure.evaluation.census import Sums
from tokenloom.measure.evaluation.robustness import REWRITES

RENYI_ALPHA = 2.5
LOSSY_SHARE = 0.01

_SUMS = (
    *("documents", "bytes", "chars", "words", "tokens", "unknown_tokens", "special_tokens"),
    *("fallback_tokens", "partial_tokens", "multibyte_chars", "cut_chars"),
)


@dataclass(frozen=True)
class Terms:
    """The user's model and provider, as far as they are given."""

    context_window: int
    hidden_size: int | None
    price_per_million: float | None

    def price(self, tokens: int) -> float | None:
        return None if self.price_per_million is None else tokens * self.price_per_million / 1e6


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def figures_of(
    sums: Sums, histogram: np.ndarray | None, vocab_size: int, terms: Terms
) -> dict[str, Any]:
    tokens, window = sums["tokens"], terms.context_window
    spaced_words, spaced_tokens = sums["spaced_words"], sums["spaced_tokens"]
    used = None if histogram is None else histogram[histogram > 0]
    return {
        **{key: sums[key] for key in _SUMS},
        "bytes_per_token": ratio(sums["bytes"], tokens),
        "chars_per_token": ratio(sums["chars"], tokens),
        "fertility": ratio(spaced_tokens, spaced_words),
        "whole_words": ratio(sums["one_token_words"], sums["sample_words"]),
        "context_chars": window * sums["chars"] // tokens if tokens else None,
        "context_words": window * spaced_words // spaced_tokens if spaced_tokens else None,
        "renyi_efficiency": None if used is None else renyi_efficiency(used, vocab_size),
        "vocabulary_use": None if used is None else len(used) / vocab_size,
        "price": terms.price(tokens),
        "unknown_share": ratio(sums["unknown_tokens"], tokens),
        "fallback_share": ratio(sums["fallback_tokens"], tokens),
        "partial_share": ratio(sums["partial_tokens"], tokens),
        "cut_share": ratio(sums["cut_chars"], sums["multibyte_chars"]),
        "sample_passages": sums["sample_passages"],
        "round_trip_share": ratio(sums["exact_passages"], sums["passages"]),
        **loss_of(sums),
        **{
            f"{name}_change": ratio(sums[f"added_by_{name}"], sums["sample_tokens"])
            for name in REWRITES
        },
        "leading_space_change": ratio(sums["added_by_leading_space"], sums["bare_word_tokens"]),
    }


def loss_of(sums: Sums) -> dict[str, Any]:
    """Text that is lost takes few tokens, so a lossy row's efficiency is not to be believed."""
    lost = ratio(sums["lost_chars"], sums["visible_chars"])
    unknown = ratio(sums["unknown_tokens"], sums["tokens"])
    return {
        "lost_share": lost,
        "lossy": not sums["tokens"] or max(lost or 0, unknown or 0) >= LOSSY_SHARE,
    }


def renyi_efficiency(counts: np.ndarray, vocab_size: int) -> float | None:
    """Against the whole vocabulary, and not only the tokens that were seen."""
    if not len(counts) or vocab_size < 2:
        return None
    entropy = np.log(np.sum((counts / counts.sum()) ** RENYI_ALPHA)) / (1 - RENYI_ALPHA)
    return abs(float(entropy / np.log(vocab_size)))  # never -0.0
