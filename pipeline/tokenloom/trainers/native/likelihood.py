"""Merge pairs by their count over the product of their parts' counts.

A merge makes its parts rarer, which raises the score of every other pair that has one of them. So
BPE's heap doesn't serve. Scores stand in an array instead, and those pairs are scored anew.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from tokenloom.runtime.progress import Report
from tokenloom.trainers.symbols import Symbols

_NONE = -1


def likeliest_merges(
    symbols: Symbols,
    merges: int,
    least: int,
    longest: int | None,
    report: Report,
    allows: Callable[[int, int], bool] | None = None,
) -> Iterator[tuple[int, int]]:
    """Each pair makes the next id. Of equal scores the commoner pair wins, then the lower ids."""
    text = _Text(symbols)
    counts = np.bincount(symbols.ids, text.weights, len(symbols.alphabet) + merges)
    lengths = np.ones(len(counts), np.int64)
    pairs = _Pairs(counts, lengths, max(least, 1), longest or len(symbols.ids))
    pairs.enter(text, np.flatnonzero(text.after != _NONE))
    pairs.rescore(np.arange(pairs.size))

    made = len(symbols.alphabet)
    while made < len(counts) and (row := pairs.best()) is not None:
        left, right = pairs.tokens[row].tolist()
        if allows and not allows(left, right):
            pairs.refuse(row)
            continue
        places = text.occurrences(pairs.places[row], left, right)
        pairs.leave(text, text.seams_around(places, text.after[places]))
        text.join(places, made)
        pairs.enter(text, text.seams_around(places))

        counts[made], lengths[made] = text.weights[places].sum(), lengths[left] + lengths[right]
        counts[left] -= counts[made]
        counts[right] -= counts[made]
        pairs.rescore(np.concatenate([pairs.rows_with(token) for token in (left, right, made)]))
        yield left, right
        report(made)
        made += 1


class _Text:
    """All words in one array, each place linked to its neighbours in the word."""

    def __init__(self, symbols: Symbols) -> None:
        self.ids = symbols.ids.astype(np.int64)
        self.weights = np.repeat(symbols.counts, np.diff(symbols.offsets)).astype(np.float64)
        self.before, self.after = np.arange(len(self.ids)) - 1, np.arange(len(self.ids)) + 1
        self.before[symbols.offsets[:-1]] = self.after[symbols.offsets[1:] - 1] = _NONE
        self.rows = np.full(len(self.ids), _NONE)
        """The row of the pair that begins at each place."""

    def occurrences(self, places: np.ndarray, left: int, right: int) -> np.ndarray:
        """Those of these places that still have the pair. In a run of one token, every other."""
        following = self.after[places]
        places = places[
            (self.ids[places] == left) & (following != _NONE) & (self.ids[following] == right)
        ]
        if left != right:
            return places
        order = np.arange(len(places))
        continues = np.concatenate([[False], self.after[places[:-1]] == places[1:]])
        run_starts = np.maximum.accumulate(np.where(continues, 0, order))
        return places[(order - run_starts) % 2 == 0]

    def seams_around(self, places: np.ndarray, *more: np.ndarray) -> np.ndarray:
        """The places at which a pair begins that has a token of these places."""
        found = np.unique(np.concatenate([self.before[places], places, *more]))
        return found[(found != _NONE) & (self.after[found] != _NONE)]

    def join(self, places: np.ndarray, made: int) -> None:
        gone = self.after[places]
        self.ids[places], self.ids[gone] = made, _NONE
        self.after[places] = following = self.after[gone]
        self.before[following[following != _NONE]] = places[following != _NONE]


class _Pairs:
    """A row for each pair that has occurred. All places of a pair arise in one step."""

    def __init__(self, counts: np.ndarray, lengths: np.ndarray, least: int, longest: int) -> None:
        self._token_counts, self._lengths = counts, lengths
        self._least, self._longest = least, longest
        self.size, self.tokens = 0, np.empty((0, 2), np.int64)
        self._counts, self._scores = np.empty(0), np.empty(0)
        self.places: list[np.ndarray] = []
        self._rows: dict[int, np.ndarray] = {}
        self._new_rows: dict[int, list[int]] = defaultdict(list)

    def enter(self, text: _Text, places: np.ndarray) -> None:
        keys = text.ids[places] << 32 | text.ids[text.after[places]]
        distinct, which, times = np.unique(keys, return_inverse=True, return_counts=True)
        first, self.size = self.size, self.size + len(distinct)
        if self.size > len(self._counts):
            self.tokens = np.resize(self.tokens, (2 * self.size, 2))
            self._counts = np.resize(self._counts, 2 * self.size)
            self._scores = np.resize(self._scores, 2 * self.size)
        self.tokens[first : self.size] = np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF])
        self._counts[first : self.size] = np.bincount(which, text.weights[places], len(distinct))
        text.rows[places] = first + which
        if len(places):
            self.places += np.split(places[np.argsort(which, kind="stable")], times.cumsum()[:-1])
        for row, (left, right) in enumerate(self.tokens[first : self.size].tolist(), first):
            self._new_rows[left].append(row)
            self._new_rows[right].append(row)

    def leave(self, text: _Text, places: np.ndarray) -> None:
        np.subtract.at(self._counts, text.rows[places], text.weights[places])

    def refuse(self, row: int) -> None:
        self._counts[row] = self._scores[row] = 0

    def rows_with(self, token: int) -> np.ndarray:
        """It forgets those that no longer occur, once they have been scored as such."""
        new = np.array(self._new_rows.pop(token, ()), np.int64)
        rows = np.concatenate([self._rows.get(token, new[:0]), new])
        self._rows[token] = rows[self._counts[rows] > 0]
        return rows

    def rescore(self, rows: np.ndarray) -> None:
        (left, right), counts = self.tokens[rows].T, self._counts[rows]
        fits = self._lengths[left] + self._lengths[right] <= self._longest
        product = np.maximum(self._token_counts[left] * self._token_counts[right], 1)
        self._scores[rows] = np.where(fits & (counts >= self._least), counts / product, 0)

    def best(self) -> int | None:
        scores = self._scores[: self.size]
        if not (highest := scores.max(initial=0)):
            return None
        rows = np.flatnonzero(scores == highest)
        left, right = self.tokens[rows].T
        return int(rows[np.lexsort((right, left, -self._counts[rows]))[0]])
