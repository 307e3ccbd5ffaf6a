"""Cut documents into passages, and draw a sample in which each group has its share."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

Texts = Mapping[str, list[str]]
"""Documents, by group."""
PASSAGE_BYTES = 400
_SHORTEST_SENTENCE = 20
_LEAST_MIXED_BYTES = 50_000
_SENTENCE_END = re.compile(r"(?<=[.!?…।؟።])\s+|(?<=[。！？])|\s*\n\s*")


@dataclass(frozen=True)
class MeasuredText:
    """What to measure on. Without `texts`, a few English sentences of our own stand in."""

    texts: Texts = field(default_factory=dict)
    shares: Mapping[str, float] = field(default_factory=dict)
    source: str = "held-out"
    """As in `EffectRecord.text`."""
    terms: Sequence[str] = ()
    """The user's terms, or else the new tokens, go into sentences where few ids change."""


def running_passages(text: str, size: int = PASSAGE_BYTES) -> Iterator[str]:
    """Parts of about `size` bytes, which add up to the text."""
    length = max(size * len(text) // max(len(text.encode()), 1), 1)
    begin = 0
    while begin < len(text):
        end = begin + length
        if end < len(text):  # cut before a space, where there is one
            end = max(text.rfind(" ", begin + 1, end), 0) or end
        yield text[begin:end]
        begin = end


def sentences(text: str) -> Iterator[str]:
    """Sentences and lines. A short one is joined to the next, and a long one is cut."""
    begin = 0
    for end, following in [*(m.span() for m in _SENTENCE_END.finditer(text)), (len(text), 0)]:
        if end - begin >= _SHORTEST_SENTENCE or (end == len(text) and not following):
            yield from filter(None, map(str.strip, running_passages(text[begin:end])))
            begin = following


def shares_of(texts: Texts, shares: Mapping[str, float]) -> dict[str, float]:
    """The shares of the groups that have both text and a share, summing to 1."""
    used = [group for group in sorted(texts) if shares.get(group) and any(texts[group])]
    total = sum(shares[group] for group in used)
    return {group: shares[group] / total for group in used}


def up_to(texts: Iterable[str], size: float) -> Iterator[str]:
    """The first texts, up to and with the one that reaches `size` bytes."""
    for text in texts:
        yield text
        if (size := size - len(text.encode())) <= 0:
            return


def mixed_sample(
    texts: Texts, shares: Mapping[str, float], size: float, *, exact: bool = False
) -> list[str]:
    """At most about `size` bytes, shuffled. With `exact`, a group that is short of its share
    makes the whole sample smaller, though never under `_LEAST_MIXED_BYTES`."""
    random, shares = np.random.default_rng(0), shares_of(texts, shares)
    if exact:
        fits = (sum(len(text.encode()) for text in texts[g]) / share for g, share in shares.items())
        size = min(size, max(min(fits, default=0), _LEAST_MIXED_BYTES))
    sample: list[str] = []
    for group, share in shares.items():
        shuffled = (texts[group][index] for index in random.permutation(len(texts[group])))
        sample += up_to(shuffled, share * size)
    return [sample[index] for index in random.permutation(len(sample))]
