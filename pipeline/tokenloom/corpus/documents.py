"""What happens to every document, whatever it came from: split, drop, shorten, budget."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import Documents, Pieces, text_array
from tokenloom.corpus.drop import without_matches
from tokenloom.corpus.limits import MAX_DOCUMENT_BYTES
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.splitting import character_boundary, split_document
from tokenloom.corpus.tally import Tally
from tokenloom.errors import UserError


def finish(
    stream: Iterable[Documents | Pieces], rules: Rules, tally: Tally, name: str
) -> Iterator[Documents]:
    """The documents as they are counted. Nothing is taken from `stream` beyond `max_bytes`."""
    room = rules.max_bytes
    for documents in _trimmed(stream, rules, tally):
        kept = documents if room is None else documents[: documents.fitting(room)]
        tally.documents += len(kept)
        if len(kept):
            yield kept
        elif room == rules.max_bytes:
            raise UserError(
                f"{name}: the first document is larger than the {room:,} bytes that "
                "corpus.max_bytes leaves it. Raise that, or set corpus.max_document_bytes."
            )
        if room is not None:
            room -= documents.size()
            if room <= 0:
                return


def _trimmed(
    stream: Iterable[Documents | Pieces], rules: Rules, tally: Tally
) -> Iterator[Documents]:
    for item in stream:
        for part in [item] if isinstance(item, Pieces) else _split_long(item, rules):
            if isinstance(part, Pieces):
                yield from _trim_pieces(part, rules, tally)
                continue
            # Drop comes first: half a secret would no longer match its pattern.
            part = _shorten(_drop(part, rules, tally), rules.max_document_bytes, tally)
            filled = np.flatnonzero(np.diff(part.offsets()))
            tally.empty += len(part) - len(filled)
            if len(filled):
                yield part if len(filled) == len(part) else part.take(filled)


def _split_long(documents: Documents, rules: Rules) -> Iterator[Documents | Pieces]:
    if not len(documents):
        return
    start = 0
    for row in np.flatnonzero(np.diff(documents.offsets()) > MAX_DOCUMENT_BYTES).tolist():
        if row > start:
            yield documents[start:row]
        group = documents.groups if isinstance(documents.groups, str) else documents.groups[row]
        yield Pieces(split_document([documents.texts[row].as_buffer()], rules), group)
        start = row + 1
    if start < len(documents):
        yield documents[start:]


def _trim_pieces(document: Pieces, rules: Rules, tally: Tally) -> Iterator[Documents]:
    room = rules.max_document_bytes
    yielded = 0
    broken_before = tally.broken
    for piece in document.pieces:
        documents = _drop(Documents(text_array([piece]), document.group), rules, tally)
        size = documents.size()
        documents = _shorten(documents, room, tally)
        if documents.size():
            yielded += 1
            tally.split += yielded == 2
            yield documents
        if room is not None and (room := room - size) < 0:
            break
    tally.empty += not yielded and tally.broken == broken_before


def _drop(documents: Documents, rules: Rules, tally: Tally) -> Documents:
    if not rules.drop:
        return documents
    kept = Documents(without_matches(documents.texts, rules.drop), documents.groups)
    tally.dropped_bytes += documents.size() - kept.size()
    return kept


def _shorten(documents: Documents, size: int | None, tally: Tally) -> Documents:
    if size is None or not (too_long := int((np.diff(documents.offsets()) > size).sum())):
        return documents
    tally.shortened += too_long
    texts = documents.texts.view(pa.large_binary()).to_pylist()
    shortened = [text[: character_boundary(text, size)] for text in texts]
    return Documents(text_array(shortened), documents.groups)
