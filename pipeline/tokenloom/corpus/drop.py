"""Find patterns in texts, and cut those of `corpus.drop`. RE2 runs them, and never backtracks."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import text_array
from tokenloom.corpus.faults import redacted_reason
from tokenloom.errors import UserError

_AT_ONCE = 6
"""A longer list is divided into so many parts, and each is first tried as one pattern."""


def check_pattern(pattern: str, key: str = "corpus.drop") -> None:
    try:
        without_matches(text_array([b"a"]), (pattern,))
    except (pa.ArrowInvalid, UnicodeEncodeError) as error:
        raise UserError(
            f"{key}: {pattern!r} is not a pattern ({redacted_reason(error)}).\n"
            "Write it for RE2, which has neither lookaround nor backreferences."
        ) from None


def without_matches(texts: pa.Array, patterns: tuple[str, ...]) -> pa.Array:
    """The texts after each pattern in turn has been removed from them."""
    if len(patterns) <= _AT_ONCE:
        for pattern in patterns:
            texts = pc.replace_substring_regex(texts, pattern, "")
        return texts
    # Where no pattern matches, none makes a match for a later one.
    touched = _may_match(texts, patterns)
    if not touched.true_count:
        return texts
    changed = texts.filter(touched)
    for part in _parts(patterns):
        changed = without_matches(changed, part)
    return pc.replace_with_mask(texts, touched, changed)


def matching(texts: pa.Array, patterns: tuple[str, ...]) -> np.ndarray:
    """Which texts have a match of any pattern."""
    found = np.zeros(len(texts), bool)
    for pattern in _worth_trying(texts, patterns):
        found |= np.asarray(pc.match_substring_regex(texts, pattern), bool)
    return found


def match_spans(text: bytes, patterns: tuple[str, ...]) -> list[tuple[int, int]]:
    """Where each match starts and ends, in bytes."""
    if not patterns:
        return []
    # Arrow gives no positions, so fence each match with a byte that UTF-8 never uses.
    unfenced = text_array([text.replace(b"\xff", b"\xfe")])
    spans: list[tuple[int, int]] = []
    for pattern in _worth_trying(unfenced, patterns):
        fenced = pc.replace_substring_regex(unfenced, pattern, b"\xff\\0\xff")
        parts = fenced.view(pa.large_binary())[0].as_py().split(b"\xff")
        ends = list(accumulate(map(len, parts)))
        spans += zip(ends[::2], ends[1::2], strict=False)
    return spans


def _worth_trying(texts: pa.Array, patterns: tuple[str, ...]) -> Iterator[str]:
    if len(patterns) <= _AT_ONCE:
        yield from patterns
    elif _may_match(texts, patterns).true_count:
        for part in _parts(patterns):
            yield from _worth_trying(texts, part)


def _parts(patterns: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    size = -(-len(patterns) // _AT_ONCE)
    return (patterns[at : at + size] for at in range(0, len(patterns), size))


def _may_match(texts: pa.Array, patterns: tuple[str, ...]) -> pa.BooleanArray:
    """Which texts any pattern matches. All, if the patterns can't be joined into one."""
    joined = "|".join(f"(?:{pattern})" for pattern in patterns)
    try:
        if r"\Q" not in joined:  # which would quote the patterns after it
            return pc.match_substring_regex(texts, joined)
    except pa.ArrowInvalid:  # too large for RE2
        pass
    return pc.is_valid(texts)
