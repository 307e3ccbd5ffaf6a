"""Scale each group's counts so that the groups have the shares of bytes that the user asks for."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import MixConfig
from tokenloom.counts.word_hash import uniform
from tokenloom.errors import UserError, suggest

_SEED = 1


def check_mix(mix: MixConfig, groups: Collection[str] | None) -> None:
    """`groups` is None while only reading the corpus can tell them."""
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
    """Plain rounding would lose all words that occur once, which is most of Chinese or Thai."""
    return np.floor(counts * factors + uniform(words, _SEED)).astype(np.int64)
