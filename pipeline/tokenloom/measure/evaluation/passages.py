"""The sample for costly metrics: each group's passages of lowest content hash.

It depends on the text alone, never on the order in which that arrives.
"""

import heapq
import re
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

SAMPLE_PASSAGES = 2000
"""Shared equally by the groups."""
LEAST_PASSAGES_A_GROUP = 2
PASSAGE_CHARS = 500

# The rest of a document, else up to the end of a word, else as much as fits.
_PASSAGE = re.compile(
    rf"(.{{1,{PASSAGE_CHARS}}}\Z"
    rf"|.{{{PASSAGE_CHARS // 2},{PASSAGE_CHARS}}}(?=\s)(?<=\S)"
    rf"|.{{{PASSAGE_CHARS}}})\s*",
    re.DOTALL,
)


class PassageSample:
    def __init__(self) -> None:
        self._lowest: dict[str, dict[int, str]] = {}
        self._cutoffs: dict[str, int] = {}

    @property
    def _quota(self) -> int:
        """It only falls as groups appear, so nothing that was dropped is ever wanted again."""
        return max(SAMPLE_PASSAGES // len(self._lowest), LEAST_PASSAGES_A_GROUP)

    def add(self, group: str, texts: Iterable[str]) -> None:
        lowest, cutoff = self._lowest.setdefault(group, {}), self._cutoffs.get(group, 2**64)
        for text in texts:
            for passage in _PASSAGE.findall(text) if len(text) > PASSAGE_CHARS else (text,):
                if (digest := hash_of(passage)) < cutoff:
                    lowest[digest] = passage
        if len(lowest) > 2 * self._quota:
            kept = heapq.nsmallest(self._quota, lowest.items())
            self._lowest[group], self._cutoffs[group] = dict(kept), kept[-1][0]

    def passages(self) -> dict[str, list[str]]:
        return {
            group: [passage for _, passage in heapq.nsmallest(self._quota, lowest.items())]
            for group, lowest in sorted(self._lowest.items())
        }


def hash_of(passage: str) -> int:
    return xxh3_64_intdigest(passage.encode())
