"""`corpus.drop`: patterns cut from the text by RE2, which never backtracks."""

from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import text_array
from tokenloom.corpus.faults import first_line
from tokenloom.errors import UserError


def check_pattern(pattern: str) -> None:
    try:
        without_matches(text_array([b"a"]), (pattern,))
    except pa.ArrowInvalid as error:
        raise UserError(
            f"corpus.drop: {pattern!r} is not a pattern ({first_line(error)}).\n"
            "Write it for RE2, which has neither lookaround nor backreferences."
        ) from None


def without_matches(texts: pa.Array, patterns: tuple[str, ...]) -> pa.Array:
    for pattern in patterns:
        texts = pc.replace_substring_regex(texts, pattern, "")
    return texts


def match_spans(text: bytes, patterns: tuple[str, ...]) -> list[tuple[int, int]]:
    """Where each match starts and ends, in bytes."""
    spans: list[tuple[int, int]] = []
    for pattern in patterns:
        # Arrow gives no positions, so fence each match with a byte that UTF-8 never uses.
        unfenced = text_array([text.replace(b"\xff", b"\xfe")])
        fenced = pc.replace_substring_regex(unfenced, pattern, b"\xff\\0\xff")
        parts = fenced.view(pa.large_binary())[0].as_py().split(b"\xff")
        ends = list(accumulate(map(len, parts)))
        spans += zip(ends[::2], ends[1::2], strict=False)
    return spans
