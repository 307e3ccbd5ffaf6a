"""Rescale counts without bias, for a mix and for thinning.

A mix gives the groups the shares of bytes that the user asks for. Thinning shrinks a table: a word
of count c under a threshold T stays with chance c / T, and then counts T.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import MixConfig
from tokenloom.counts.table import word_hashes
from tokenloom.errors import UserError, suggest

_MIX_SEED = 1

_THINNING_SEED = 2
# 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16 and so on: four steps to a doubling.
_THRESHOLDS = np.unique(np.round(2 ** (np.arange(240) / 4))).astype(np.int64)


def check_mix(mix: MixConfig, groups: Collection[str] | None) -> None:
    """Refuse weights that don't fit the groups, which are None while only reading can tell."""
    if not mix.weights:
        return
    if mix.alpha != 1:
        raise UserError("mix.weights and mix.alpha each set the shares. Keep one of them.")
    if not any(mix.weights.values()):
        raise UserError("mix.weights are all 0. Give some group a share.")
    if groups is None:
        return
    for name in mix.weights:
        if name not in groups:
            remedy = suggest(name, groups) if len(groups) > 1 else "Set corpus.group_by or sources."
            raise UserError(f"mix.weights names {name}, which is not a group with text. {remedy}")
    if missing := sorted(set(groups) - set(mix.weights)):
        raise UserError(
            f"mix.weights has no share for {', '.join(missing[:20])}. "
            "Give each group one; 0 leaves it out."
        )


def mix_factors(mix: MixConfig, sizes: Mapping[str, int]) -> dict[str, float]:
    """What each group's counts are multiplied by. The bytes of the groups in use stay the same."""
    sizes = {group: size for group, size in sizes.items() if size}
    weighted = {group: weight for group, weight in mix.weights.items() if weight or group in sizes}
    check_mix(MixConfig(weighted, mix.alpha), sizes)
    if not mix.weights and mix.alpha == 1:
        return dict.fromkeys(sizes, 1.0)
    weights = mix.weights or {group: float(size) ** mix.alpha for group, size in sizes.items()}
    total = sum(size for group, size in sizes.items() if weights[group])
    whole = sum(weights[group] for group in sizes)
    return {group: weights[group] / whole * total / size for group, size in sizes.items()}


def scale(words: pa.Array, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply the counts, and round each up or down by a hash of its word.

    Plain rounding would lose all words that occur once, which is most of Chinese or Thai.
    """
    return np.floor(counts * factors + _uniform(words, _MIX_SEED)).astype(np.int64)


def thin(words: pa.Array, counts: np.ndarray, threshold: int) -> np.ndarray:
    """The counts after thinning, with 0 for a word that goes."""
    rare = np.flatnonzero(counts < threshold)
    stays = _uniform(words.take(rare), _THINNING_SEED) * threshold < counts[rare]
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


def _uniform(words: pa.Array, seed: int) -> np.ndarray:
    """A number in [0, 1) that is fixed for each word."""
    return (word_hashes(words, seed) >> np.uint64(11)) / 2.0**53
