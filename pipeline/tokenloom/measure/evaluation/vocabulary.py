"""What a vocabulary holds: its scripts, its extremes, and what it shares with others."""

import heapq
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from fontTools.unicodedata import script, script_name

from tokenloom.measure.evaluation.figures import ratio
from tokenloom.measure.evaluation.subject import Subject
from tokenloom.tokenizer.spec import Token

_LISTED_TOKENS = 10
_NO_SCRIPT = ("Zyyy", "Zinh", "Zzzz")  # common, inherited and unassigned


def describe_vocabulary(subject: Subject, histogram: np.ndarray) -> dict[str, Any]:
    pieces = {index: token for index, token in subject.tokens.items() if token.kind == "piece"}
    counts = histogram.tolist()

    def listed(ids: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "id": index,
                "text": pieces[index].data.decode(errors="backslashreplace"),
                "bytes": len(pieces[index].data),
                "count": counts[index],
            }
            for index in ids
        ]

    return {
        "scripts": dict(Counter(map(script_of, subject.tokens.values())).most_common()),
        "unused_tokens": sum(not counts[index] for index in subject.tokens),
        "longest": listed(heapq.nlargest(_LISTED_TOKENS, pieces, lambda i: len(pieces[i].data))),
        # Of tokens that are equally rare, the last to be learned come first.
        "rarest": listed(heapq.nsmallest(_LISTED_TOKENS, pieces, lambda i: (counts[i], -i))),
    }


def script_of(token: Token) -> str:
    """The script of its first whole letter. Names in lower case are not scripts."""
    if token.kind == "special":
        return "special"
    text = token.data.decode(errors="ignore")
    if name := next(filter(None, map(_script_name, text)), None):
        return name
    if len(text.encode()) < len(token.data):
        return "partial characters"
    return "digits" if any(map(str.isdigit, text)) else "symbols and spaces"


@cache
def _script_name(char: str) -> str | None:
    return None if (code := script(char)) in _NO_SCRIPT else script_name(code)


def overlaps(subjects: Sequence[Subject]) -> list[dict[str, Any]]:
    """Tokens are compared by the bytes that they stand for, so `Ġthe` equals `▁the`."""
    texts = {
        subject.name: {token.data for token in subject.tokens.values() if token.kind != "special"}
        for subject in subjects
    }
    pairs = []
    for first, second in combinations(texts, 2):
        shared = len(texts[first] & texts[second])
        either = len(texts[first]) + len(texts[second]) - shared
        pairs.append(
            {"tokenizers": [first, second], "shared": shared, "jaccard": ratio(shared, either)}
        )
    return pairs
