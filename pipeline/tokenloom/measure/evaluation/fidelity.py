"""Whether the sampled text survives: exact round trips, and characters that no token stands for."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

from tokenloom.measure.evaluation.census import Sums
from tokenloom.measure.evaluation.subject import Subject


def fidelity_sums(subject: Subject, passages: Sequence[str]) -> Sums:
    encodings = subject.encode(passages)
    ids = [encoding.ids for encoding in encodings]
    decoded = subject.backend.decode_batch(ids, skip_special_tokens=False)
    changed = [text for text, back in zip(passages, decoded, strict=True) if text != back]
    return Counter(
        passages=len(passages),
        exact_passages=len(passages) - len(changed),
        visible_chars=sum(map(_count_visible, passages)),
        lost_chars=_count_lost(subject, changed),
    )


def _count_lost(subject: Subject, texts: Sequence[str]) -> int:
    """One unknown token can swallow a whole line, and a BPE without one drops text unseen."""
    lost = 0
    for text, encoding in zip(texts, subject.encode(texts, offsets=True), strict=True):
        gaps, covered = [], 0
        for index, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            # A lone word mark has the offsets of the character after it.
            if index != subject.unknown and subject.tokens[index].data != b" ":
                gaps.append(text[covered:start])
                covered = max(covered, end)
        lost += _count_visible("".join(gaps) + text[covered:])
    return lost


def _count_visible(text: str) -> int:
    return sum(map(_is_visible, text))


@cache
def _is_visible(char: str) -> bool:
    """Marks are left out: a normalizer that joins one to its letter loses nothing."""
    return unicodedata.category(char)[0] in "LNPS"
