"""Rescale counts without bias, for a mix and for thinning.

A mix gives the groups the shares of bytes that the user asks for. Thinning shrinks a table: a word
of count c under a threshold T stays with chance c / T, and then counts T.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import MixConfig
from tokenloom.counts.table import word_hashes
from tokenloom.errors import UserError, listed, suggest

_MIX_SEED = 1
_THINNING_SEED = 2
# 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16 and so on: four steps to a doubling.
_THRESHOLDS = np.unique(np.round(2 ** (np.arange(240) / 4))).astype(np.int64)

Sources = Mapping[str, Collection[str]]
"""The groups that each named source has text in."""


def check_mix(
    mix: MixConfig, groups: Collection[str] | None, sources: Sources | None = None
) -> None:
    """Refuse shares that don't fit the groups, which are None while only reading can tell."""
    if mix.weights and mix.alpha != 1:
        raise UserError("mix.weights and mix.alpha each set the shares. Keep one of them.")
    if mix.weights and not any(mix.weights.values()) and not mix.fixed:
        raise UserError("mix.weights are all 0. Give some group a share.")
    if groups is None:
        return
    for name in mix.weights:
        if name not in groups:
            raise UserError(
                f"mix.weights names {name}, which is not a group with text. {_remedy(name, groups)}"
            )
    for name, members, share in mix_blocks(mix, groups, sources or {}):
        alone = name and len(members) == 1
        missing = sorted(set(members) - set(mix.weights))
        if mix.weights and missing and share and not alone:
            raise UserError(
                f"mix.weights has no share for {', '.join(missing[:20])}. "
                "Give each group one; 0 leaves it out."
            )
        used = [group for group in members if alone or mix.weights.get(group, 1)]
        if share and not used:
            lacking = f"the groups of {name}" if name else "the other groups"
            raise UserError(
                f"mix.fixed leaves a share of {share:g} to {lacking}, and none has both text and a "
                "weight. Change the shares, so that they add up to 1 over the groups in use."
            )
        if used and not share and not name:
            raise UserError(
                f"mix.fixed adds up to 1, which leaves nothing for {listed(used, 5)}. "
                "Lower the shares, or give those groups 0 to leave them out."
            )


def _remedy(name: str, known: Collection[str]) -> str:
    return suggest(name, known) if len(known) > 1 else "Set corpus.group_by or sources."


def mix_blocks(
    mix: MixConfig, groups: Collection[str], sources: Sources
) -> list[tuple[str, list[str], float]]:
    """Each name of `mix.fixed` with its groups and their share. The rest come last, unnamed."""
    blocks, owners = [], dict[str, str]()
    for name, share in mix.fixed.items():
        members = _groups_named(name, groups, sources)
        for group in members:
            if owners.setdefault(group, name) != name:
                raise UserError(
                    f"mix.fixed has both {owners[group]} and {name}, which share the group "
                    f"{group}. Keep one of them."
                )
        blocks.append((name, members, share))
    rest = [group for group in groups if group not in owners]
    return [*blocks, ("", rest, mix.free_share)]


def _groups_named(name: str, groups: Collection[str], sources: Sources) -> list[str]:
    if name in groups:
        return [name]
    if not (members := [group for group in groups if group in sources.get(name, ())]):
        raise UserError(
            f"mix.fixed names {name}, which is neither a group with text nor a source whose groups "
            f"are known. {_remedy(name, {*groups, *sources} - {name, ''})}"
        )
    for other, theirs in sources.items():
        if other != name and (shared := [group for group in members if group in theirs]):
            raise UserError(
                f"mix.fixed names the source {name}, whose group {shared[0]} also has text of "
                f"{other or 'another corpus'}. Fix the shares of groups, or keep the groups apart."
            )
    return members


def mix_factors(
    mix: MixConfig, sizes: Mapping[str, int], sources: Sources | None = None
) -> dict[str, float]:
    """What each group's counts are multiplied by. The bytes of the groups in use stay the same."""
    sizes = {group: size for group, size in sizes.items() if size}
    weighted = {group: weight for group, weight in mix.weights.items() if weight or group in sizes}
    check_mix(replace(mix, weights=weighted), sizes, sources)
    if not mix.weights and mix.alpha == 1 and not mix.fixed:
        return dict.fromkeys(sizes, 1.0)
    weights = mix.weights or {group: float(size) ** mix.alpha for group, size in sizes.items()}
    shares = dict.fromkeys(sizes, 0.0)
    for name, members, share in mix_blocks(mix, sizes, sources or {}):
        if name and len(members) == 1:
            shares[members[0]] = share
        elif share:
            whole = sum(weights[group] for group in members)
            shares |= {group: weights[group] / whole * share for group in members}
    total = sum(size for group, size in sizes.items() if shares[group])
    return {group: shares[group] * total / size for group, size in sizes.items()}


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


def mix_shares(
    mix: MixConfig, sizes: Mapping[str, int], sources: Sources | None = None
) -> dict[str, float]:
    """Each group's share of the bytes, when groups of these sizes are mixed."""
    mixed = {
        group: factor * sizes[group] for group, factor in mix_factors(mix, sizes, sources).items()
    }
    whole = sum(mixed.values())
    return {group: size / whole for group, size in mixed.items()}
