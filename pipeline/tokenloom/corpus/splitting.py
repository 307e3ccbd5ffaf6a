"""Split a long document at places that its bytes alone fix, however they arrive in blocks."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from tokenloom.corpus.drop import match_spans
from tokenloom.corpus.limits import MAX_DOCUMENT_BYTES
from tokenloom.corpus.rules import Rules

_LOOKAHEAD_BYTES = 250_000
"""A match of `drop` up to this long is seen whole, and so is never cut."""
_REACH_BYTES = 64_000
_CONTEXT_CHARS = 200
_TRIES_PER_KIND = 8

# Searched in reversed text, so that the places nearest to the limit come first.
_LIKELY_CUTS = (
    re.compile(r"(?<= )(?=\S)"),  # before a space that follows a word
    re.compile(r"(?<=[^\r\n])(?=[\r\n])"),  # after line ends
    re.compile(r"(?<=[\r\n])(?=\S)"),  # before line ends
    re.compile(r"(?<=[^\w\s])(?=\w)"),  # before punctuation
    re.compile(r"(?<=\w)(?=[^\w\s])|(?<=\d)(?=\D)"),  # after punctuation, before a number
)


def split_document(blocks: Iterable[bytes], rules: Rules) -> Iterator[bytes]:
    """Pieces of at most `MAX_DOCUMENT_BYTES` that join to the document. An empty one has none."""
    window = MAX_DOCUMENT_BYTES + _LOOKAHEAD_BYTES
    rest = bytearray()
    for block in blocks:
        rest += block
        while len(rest) >= window:
            yield _take_piece(rest, window, rules)
    while len(rest) > MAX_DOCUMENT_BYTES:
        yield _take_piece(rest, window, rules)
    if rest:
        yield bytes(rest)


def character_boundary(text: bytes, position: int) -> int:
    """The last place up to `position` that is not inside a character."""
    for place in range(position, max(position - 4, -1), -1):
        if place >= len(text) or text[place] & 0xC0 != 0x80:
            return place
    return position


def _take_piece(rest: bytearray, window: int, rules: Rules) -> bytes:
    text = bytes(rest[:window])
    cut = _find_cut(text, rules)
    del rest[:cut]
    return text[:cut]


def _find_cut(text: bytes, rules: Rules) -> int:
    limit = character_boundary(text, MAX_DOCUMENT_BYTES)
    spans = sorted(match_spans(text, rules.drop), reverse=True)
    for start, end in spans:
        if _REACH_BYTES < start < limit < end:
            limit = start
    spans = [(start, end) for start, end in spans if start < limit and end > limit - _REACH_BYTES]

    backwards = text[limit - _REACH_BYTES : limit].decode(errors="surrogateescape")[::-1]
    for kind in _LIKELY_CUTS:
        for match in islice(kind.finditer(backwards), _TRIES_PER_KIND):
            cut = limit - len(backwards[: match.start()].encode(errors="surrogateescape"))
            if any(start < cut < end for start, end in spans):
                continue
            left = text[max(cut - 4 * _CONTEXT_CHARS, 0) : cut].decode(errors="ignore")
            right = text[cut : cut + 4 * _CONTEXT_CHARS].decode(errors="ignore")
            if rules.splits_cleanly(left[-_CONTEXT_CHARS:], right[:_CONTEXT_CHARS]):
                return cut
    return limit
