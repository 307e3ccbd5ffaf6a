"""Hold any loop of merges to the limits: refuse pairs as they come, and drop the rare ones after.

A loop knows no documents, so its merges are applied to the words afterwards, to see which
documents use each token. If that or `ban` finds fault with some, the loop runs again without them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tokenloom.trainers import replay
from tokenloom.trainers.limits import Limits
from tokenloom.trainers.symbols import Symbols

Pair = tuple[int, int]
Allows = Callable[[int, int], bool]
Learn = Callable[[int, Allows | None], Iterable[Pair]]
"""Gives up to so many pairs, each of which makes the next id. It yields one before it asks more."""

_ROUNDS = 8
_SYMBOLS_AT_ONCE = 1_000_000


def limited_merges(
    symbols: Symbols,
    merges: int,
    limits: Limits,
    learn: Learn,
    *,
    min_frequency: int = 0,
    rebuilds: bool = True,
) -> list[Pair]:
    """Up to `merges` pairs. `min_frequency` is for a loop that can't see to that itself."""
    least = limits.keys.min_documents
    loop = _Loop(symbols.alphabet, limits, learn)
    if least <= 1 and min_frequency <= 1:
        return loop.run(merges)
    asked, rounds = merges + merges // 16, 0
    while True:
        pairs = loop.run(asked)
        wanted = frequent_merges(pairs, symbols, min_frequency)
        if least > 1:
            wanted &= _documents(pairs, symbols, least, with_wholes=True) >= least
        if wanted.sum() < merges and len(pairs) == asked:
            asked += 3 * (asked - merges) + 2 * (merges - int(wanted.sum()))
            continue
        kept = _only(pairs, wanted, len(symbols.alphabet))[:merges]
        if least <= 1 or not rebuilds or (rounds := rounds + 1) > _ROUNDS:
            return kept
        # Longer tokens may have taken nearly all uses of their parts, and can be built otherwise.
        # A part that is never left over stays: some, as of a character, have no other way.
        used = _documents(kept, symbols, least, with_wholes=False)
        rare = np.flatnonzero((used > 0) & (used < least))
        if not len(rare):
            return kept
        texts = loop.texts(kept)
        loop.barred.update(texts[merge] for merge in rare)


class _Loop:
    def __init__(self, alphabet: list[str], limits: Limits, learn: Learn) -> None:
        self._alphabet, self._limits, self._learn = alphabet, limits, learn
        self._prefix = len(limits.layout.continuation_prefix)
        self.barred: set[str] = set()
        self._guided = False

    def run(self, merges: int) -> list[Pair]:
        """A free run comes first. It is faster, and has most tokens judged at once."""
        if not (self._guided or self.barred):
            pairs = list(self._learn(merges, None))
            if all(self._limits.allowed(self.texts(pairs))):
                return pairs
            self._guided = True
        tokens, pairs = list(self._alphabet), []

        def allows(left: int, right: int) -> bool:
            token = tokens[left] + tokens[right][self._prefix :]
            return token not in self.barred and self._limits.allows(token)

        for left, right in self._learn(merges, allows):
            tokens.append(tokens[left] + tokens[right][self._prefix :])
            pairs.append((left, right))
        return pairs

    def texts(self, pairs: Sequence[Pair]) -> list[str]:
        """The token that each pair makes."""
        tokens = list(self._alphabet)
        for left, right in pairs:
            tokens.append(tokens[left] + tokens[right][self._prefix :])
        return tokens[len(self._alphabet) :]


def frequent_merges(pairs: list[Pair], symbols: Symbols, least: int) -> np.ndarray:
    """Which merges happen so often in the corpus, however its counts are scaled.

    A merge happens no more often than those that make its parts, so none of them is left dangling.
    """
    if least <= 1:
        return np.ones(len(pairs), bool)
    uses = replay.real_uses(replay.bpe_model(symbols, pairs), symbols).tolist()
    first = len(symbols.alphabet)
    for made, (left, right) in reversed(list(enumerate(pairs, first))):
        uses[left] += uses[made]
        uses[right] += uses[made]
    return np.array(uses[first:], np.int64) >= least


def _documents(pairs: list[Pair], symbols: Symbols, most: int, *, with_wholes: bool) -> np.ndarray:
    """In how many documents, up to `most`, each merge's token is used, or also built upon."""
    from tokenloom.counts.by_document import documents_of

    assert symbols.documents is not None
    first = len(symbols.alphabet)
    found = documents_of(merged_words(pairs, symbols), symbols.documents, first + len(pairs), most)
    if with_wholes:
        for made, pair in reversed(list(enumerate(pairs, first))):
            for part in pair:
                if len(found[part]) < most:
                    found[part] |= found[made]
    return np.array([min(len(each), most) for each in found[first:]], np.int64)


def merged_words(
    pairs: list[Pair], symbols: Symbols
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Some words at a time: their rows, their ids after these merges, and how many each has."""
    from tokenloom.encode.merges import apply_merges, index_merges

    rows = [(*pair, made) for made, pair in enumerate(pairs, len(symbols.alphabet))]
    merges, offsets = index_merges(np.array(rows)), symbols.offsets
    edges = np.searchsorted(offsets, np.arange(0, offsets[-1], _SYMBOLS_AT_ONCE)).tolist()
    for first, last in pairwise(sorted({*edges, len(symbols.counts)})):
        ids, lengths = (
            symbols.ids[offsets[first] : offsets[last]],
            np.diff(offsets[first : last + 1]),
        )
        yield slice(first, last), *apply_merges(merges, ids, lengths)


def _only(pairs: list[Pair], wanted: np.ndarray, first: int) -> list[Pair]:
    """The wanted pairs, with the ids that their parts then have."""
    ids = [*range(first), *(first - 1 + np.cumsum(wanted)).tolist()]
    return [(ids[left], ids[right]) for (left, right), w in zip(pairs, wanted, strict=True) if w]
