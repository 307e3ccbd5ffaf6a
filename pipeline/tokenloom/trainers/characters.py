"""`character_coverage=auto` for BPE: share the slots between merges and characters."""

import numpy as np

from tokenloom.trainers.native.guided import guided_merges
from tokenloom.trainers.symbols import Symbols


def best_characters(symbols: Symbols, slots: int, needed: str, longest: int | None) -> str:
    """The characters that, with the first merges in the other slots, save the most tokens.

    `symbols` has every character. One that is left out takes a token for each of its bytes.
    """
    alphabet = symbols.alphabet
    counts = np.bincount(
        symbols.ids, np.repeat(symbols.counts, np.diff(symbols.offsets)), len(alphabet)
    )
    savings = counts * [len(char.encode()) - 1 for char in alphabet]
    lengths = [1] * len(alphabet)
    # The merge that first needs each character.
    needed_from = np.array([-1 if char in needed else slots for char in alphabet])
    saved = [0]
    for left, right, count in guided_merges(
        symbols.ids,
        symbols.offsets,
        symbols.counts,
        alphabet_size=len(alphabet),
        merges=slots,
        allows=lambda left, right: not longest or lengths[left] + lengths[right] <= longest,
    ):
        for part in (left, right):
            if part < len(alphabet):
                needed_from[part] = min(needed_from[part], len(saved) - 1)
        lengths.append(lengths[left] + lengths[right])
        saved.append(saved[-1] + count)

    best_first = np.lexsort((-counts, -savings))
    savings, needed_from = savings[best_first], needed_from[best_first]

    def kept(merges: int) -> np.ndarray:
        forced = needed_from < merges
        return forced | (np.cumsum(~forced) <= slots - merges - np.count_nonzero(forced))

    every = np.arange(len(saved))
    fitting = every[every + np.searchsorted(np.sort(needed_from), every) <= slots].tolist() or [0]
    # With fewer merges than this, slots would stay empty.
    tried = fitting[min(max(slots - len(alphabet), 0), len(fitting) - 1) :]
    merges = max(tried, key=lambda merges: saved[merges] + savings[kept(merges)].sum())
    return "".join(alphabet[symbol] for symbol in best_first[kept(merges)])
