"""Win back the slots of BPE tokens that only serve as steps to whole words.

A stock BPE can't take a token apart again, so a step must stay while a merge needs it. But with
`ignore_merges` a whole word is looked up first, and needs no merge. So a step can go if the tokens
built on it are hardly used inside other words.
"""

from bisect import bisect_left
from collections.abc import Collection

import numpy as np

from tokenloom.tokenizer.ranked import merges_of
from tokenloom.trainers.limited_merges import Pair, merged_words
from tokenloom.trainers.method import Vocabulary
from tokenloom.trainers.symbols import Symbols

_LARGEST_FAMILY = 32  # a step with more tokens built on it is worth its slot


class _Tree:
    """The merges of a BPE, and how often each token is a whole word or part of one."""

    def __init__(self, symbols: Symbols, pairs: list[Pair]) -> None:
        self.first = len(symbols.alphabet)
        self.parts: list[tuple[int, ...]] = [*[()] * self.first, *pairs]
        size = len(self.parts)
        uses, whole = np.zeros(size), np.zeros(size)
        for rows, ids, lengths in merged_words(pairs, symbols):
            weights, alone = np.repeat(symbols.counts[rows], lengths), np.repeat(lengths, lengths)
            uses += np.bincount(ids, weights, size)
            whole += np.bincount(ids, weights * (alone == 1), size)
        self.whole, self.inner, self.made = whole.tolist(), (uses - whole).tolist(), uses.tolist()
        self.children: list[list[int]] = [[] for _ in range(size)]
        for token in reversed(range(size)):
            for part in self.parts[token]:
                self.made[part] += self.made[token]
                self.children[part].append(token)

    def cut(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Which tokens keep their merge, and what each other one would save as a whole word.

        Merges from `end` on go, and a slot is worth what the last before them saves.
        """
        price, inner = self.made[end - 1], self.inner.copy()
        kept = [True] * len(inner)
        for token in reversed(range(self.first, len(inner))):
            family = [token]
            if token < end:
                is_step = inner[token] + self.whole[token] < price
                family = self._family(token, kept) if is_step else []
                if self._gain(family, inner, price) <= 0:
                    continue
            for member in family:
                kept[member] = False
                for part in self.parts[member]:
                    inner[part] += inner[member]
        pieces = [1] * len(inner)
        for token in np.flatnonzero(np.logical_not(kept)).tolist():
            pieces[token] = sum(pieces[part] for part in self.parts[token])
        return np.array(kept), np.array(self.whole) * (np.array(pieces) - 1)

    def _family(self, step: int, kept: list[bool]) -> list[int]:
        """The step and all that is built on it, the latest first; none if those are many."""
        family = [step]
        for member in family:
            family += {child for child in self.children[member] if kept[child]} - {*family}
            if len(family) > _LARGEST_FAMILY:
                return []
        return sorted(family, reverse=True)

    def _gain(self, family: list[int], inner: list[float], price: float) -> float:
        """The worth of the slots that they would set free, less what their merges save."""
        apart, gain = {member: inner[member] for member in family}, 0.0
        for member in family:
            gain += max(price - self.whole[member], 0) - apart[member]
            for part in self.parts[member]:
                if part in apart:
                    apart[part] += apart[member]
        return gain


def reclaim_steps(
    symbols: Symbols, longer: Vocabulary, slots: int, added: Collection[str]
) -> Vocabulary:
    """The best `slots` tokens of a longer BPE. The whole words come last."""
    texts = [*symbols.alphabet, *(left + right for left, right in longer.merges)]
    number = {text: index for index, text in enumerate(texts)}
    tree = _Tree(symbols, [(number[left], number[right]) for left, right in longer.merges])
    takes_slot = np.array([text not in added for text in texts])
    plain_end = int(np.searchsorted(np.cumsum(takes_slot), slots)) + 1

    def overflows(end: int) -> bool:
        kept, savings = tree.cut(end)
        return int(np.count_nonzero(takes_slot & (kept | (savings >= tree.made[end - 1])))) > slots

    end = plain_end + bisect_left(range(plain_end + 1, len(texts) + 1), True, key=overflows)
    kept, savings = tree.cut(end)
    tokens = [texts[index] for index in np.flatnonzero(kept & takes_slot)]
    others = np.flatnonzero(~kept & takes_slot)
    best = others[np.argsort(-savings[others], kind="stable")][: slots - len(tokens)]
    # A word that two tokens make gets that merge, as tiktoken would give it.
    words = sorted((texts[index] for index in best), key=len)
    merges = [pair for pair, keeps in zip(longer.merges, kept[tree.first :], strict=True) if keeps]
    wanted = set(words)
    merges += [pair for pair in merges_of([*tokens, *words]) if "".join(pair) in wanted]

    won = len(set(longer.tokens[:slots]) - {*tokens, *words})
    note = f"model.reclaim_steps gave the slots of {won:,} tokens to more useful ones."
    figures = {"reclaimed_slots": won}
    return Vocabulary([*tokens, *words], merges, notes=[note], figures=figures, whole_words=True)
