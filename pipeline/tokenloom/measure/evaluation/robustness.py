"""How many more tokens the sampled text takes when it is written a little differently."""

import random
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from tokenloom.measure.evaluation.census import Sums
from tokenloom.measure.evaluation.passages import hash_of
from tokenloom.measure.evaluation.subject import Subject

LETTERS_A_TYPO = 50


def with_typos(text: str) -> str:
    """Drop, double or swap one letter in fifty. The text is its own seed."""
    draw = random.Random(hash_of(text)).random  # the one method that Python keeps stable
    chars = list(text)
    letters = [at for at, char in enumerate(chars) if char.isalpha()]
    for _ in range(int(len(letters) / LETTERS_A_TYPO + draw())):
        at, kind = letters[int(draw() * len(letters))], int(draw() * 3)
        if kind == 2 and text[at + 1 : at + 2].isalpha():
            chars[at], chars[at + 1] = chars[at + 1], chars[at]
        else:
            chars[at] = chars[at] * 2 if kind else ""
    return "".join(chars)


REWRITES: dict[str, Callable[[str], str]] = {
    "typos": with_typos,
    "lowercase": str.lower,
    "uppercase": str.upper,
    "nfc": partial(unicodedata.normalize, "NFC"),
    "nfd": partial(unicodedata.normalize, "NFD"),
    "nfkc": partial(unicodedata.normalize, "NFKC"),
}

Rewritten = dict[str, dict[int, str]]
"""For each rewrite, the passages that it changes, by their place."""


def rewrite(passages: Sequence[str]) -> Rewritten:
    return {
        name: {at: new for at, old in enumerate(passages) if (new := change(old)) != old}
        for name, change in REWRITES.items()
    }


def robustness_sums(subject: Subject, passages: Sequence[str], rewritten: Rewritten) -> Sums:
    clean = subject.lengths(passages)
    sums = Counter(sample_tokens=int(clean.sum()))
    for name, changed in rewritten.items():
        if changed:
            added = subject.lengths(list(changed.values())) - clean[list(changed)]
            sums[f"added_by_{name}"] = int(added.sum())
    return sums
