"""What happens to every document, whatever it came from: split, drop, shorten, budget.

A long document is split at places that its bytes alone fix, however they arrive in blocks.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import (
    MAX_DOCUMENT_BYTES,
    Documents,
    StreamedDocument,
    character_boundary,
    text_array,
)
from tokenloom.corpus.drop import match_spans, without_matches
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.rules import Rules
from tokenloom.errors import UserError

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


def nothing_fits(name: str, room: int | None) -> UserError:
    return UserError(
        f"{name}: the first document is larger than the {room:,} bytes that "
        "corpus.max_bytes leaves it. Raise that, or set corpus.max_document_bytes."
    )


def prepare_documents(
    stream: Iterable[Documents | StreamedDocument], rules: Rules, tally: ReadTally, name: str
) -> Iterator[Documents]:
    """The documents as they are counted. Nothing is taken from `stream` beyond `max_bytes`."""
    room = rules.max_bytes
    for documents in _trimmed(stream, rules, tally):
        kept = documents if room is None else documents[: documents.count_within(room)]
        tally.documents += len(kept)
        if len(kept):
            yield kept
        elif room == rules.max_bytes:
            raise nothing_fits(name, room)
        if room is not None:
            room -= documents.size()
            if room <= 0:
                return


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


def _trimmed(
    stream: Iterable[Documents | StreamedDocument], rules: Rules, tally: ReadTally
) -> Iterator[Documents]:
    for item in stream:
        if isinstance(item, Documents) and item.kind == "conversations":
            yield item  # whole, and `drop` has been applied to its messages
            continue
        for part in [item] if isinstance(item, StreamedDocument) else _split_long(item, rules):
            if isinstance(part, StreamedDocument):
                yield from _trim_pieces(part, rules, tally)
                continue
            # Drop comes first: half a secret would no longer match its pattern.
            part = _shorten(_drop(part, rules, tally), rules.max_document_bytes, tally)
            filled = np.flatnonzero(np.diff(part.offsets()))
            tally.empty += len(part) - len(filled)
            if len(filled):
                yield part if len(filled) == len(part) else part.take(filled)


def _split_long(documents: Documents, rules: Rules) -> Iterator[Documents | StreamedDocument]:
    if not len(documents):
        return
    start = 0
    for row in np.flatnonzero(np.diff(documents.offsets()) > MAX_DOCUMENT_BYTES).tolist():
        if row > start:
            yield documents[start:row]
        group = documents.groups if isinstance(documents.groups, str) else documents.groups[row]
        pieces = split_document(_blocks(documents.texts[row].as_buffer()), rules)
        yield StreamedDocument(pieces, group, documents[row : row + 1].copies)
        start = row + 1
    if start < len(documents):
        yield documents[start:]


def _blocks(text: pa.Buffer) -> Iterator[bytes]:
    return (text[at : at + MAX_DOCUMENT_BYTES] for at in range(0, len(text), MAX_DOCUMENT_BYTES))


def _trim_pieces(document: StreamedDocument, rules: Rules, tally: ReadTally) -> Iterator[Documents]:
    room = rules.max_document_bytes
    yielded = 0
    broken_before = tally.broken
    for piece in document.pieces:
        documents = Documents(text_array([piece]), document.group, document.copies)
        documents = _drop(documents, rules, tally)
        size = documents.size()
        documents = _shorten(documents, room, tally)
        if documents.size():
            yielded += 1
            tally.split += yielded == 2
            yield documents if yielded == 1 else replace(documents, kind="continuation")
        if room is not None and (room := room - size) < 0:
            break
    tally.empty += not yielded and tally.broken == broken_before


def _drop(documents: Documents, rules: Rules, tally: ReadTally) -> Documents:
    if not rules.drop:
        return documents
    kept = replace(documents, texts=without_matches(documents.texts, rules.drop))
    tally.dropped_bytes += documents.size() - kept.size()
    return kept


def _shorten(documents: Documents, size: int | None, tally: ReadTally) -> Documents:
    if size is None or not (too_long := int((np.diff(documents.offsets()) > size).sum())):
        return documents
    tally.shortened += too_long
    texts = documents.texts.view(pa.large_binary()).to_pylist()
    shortened = [text[: character_boundary(text, size)] for text in texts]
    return replace(documents, texts=text_array(shortened))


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
