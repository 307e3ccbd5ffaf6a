"""A shard's documents in order, in batches to encode. A long one comes in pieces that add up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.corpus.batches import Documents, text_array
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.rules import SplitsCleanly
from tokenloom.runtime.budget import MB, format_size

CONTEXT_CHARS = 200
_BATCH_BYTES = MB
_LONGEST_PIECE_BYTES = 16 * MB


@dataclass(frozen=True)
class Piece:
    """Where a text stands in a document that is too long to encode at once."""

    context: str | None
    """The end of the piece before, after which this one has its true ids. None for the first."""
    closes: bool
    document_hash: int


@dataclass(frozen=True)
class Texts:
    documents: Documents
    piece: Piece | None = None
    """If `documents` is just one piece."""


def ordered_texts(
    stream: Iterable[Documents], cuts_cleanly: SplitsCleanly, tally: ReadTally
) -> Iterator[Texts]:
    waiting: list[Documents] = []
    size = 0
    for texts in _rejoined(stream, cuts_cleanly, tally):
        documents = texts.documents
        if waiting and (texts.piece or size >= _BATCH_BYTES or documents.kind != waiting[0].kind):
            yield Texts(_joined(waiting))
            waiting, size = [], 0
        if texts.piece:
            yield texts
        else:
            waiting.append(documents)
            size += documents.texts.nbytes
    if waiting:
        yield Texts(_joined(waiting))


def _rejoined(
    stream: Iterable[Documents], cuts_cleanly: SplitsCleanly, tally: ReadTally
) -> Iterator[Texts]:
    """Join the pieces of a long document again wherever their cut would change an id."""
    held, context, digest = "", None, 0
    for documents, following in pairwise(chain(stream, [None])):
        assert documents is not None
        goes_on = following is not None and following.kind == "continuation"
        if not goes_on and documents.kind != "continuation":
            yield from map(Texts, documents.repeated())
            continue
        text = documents.texts[0].as_py()
        if not held:
            context, digest = None, xxh3_64_intdigest(text.encode())
        elif documents.copies is None:  # else the document is written several times, so held whole
            clean = cuts_cleanly(held[-CONTEXT_CHARS:], text[:CONTEXT_CHARS])
            if clean or len(held.encode()) > _LONGEST_PIECE_BYTES:
                yield Texts(_with_text(documents, held), Piece(context, False, digest))
                context, held = held[-CONTEXT_CHARS:] if clean else "", ""
                if not clean:
                    tally.note(
                        f"A document has {format_size(_LONGEST_PIECE_BYTES)} with no place between "
                        "two words. It was cut all the same, so the ids at that place may differ."
                    )
        held += text
        if not goes_on:
            last = Texts(_with_text(documents, held), Piece(context, True, digest))
            yield from repeat(last, 1 if documents.copies is None else documents.copies[0])
            held = ""


def _with_text(documents: Documents, text: str) -> Documents:
    return Documents(text_array([text.encode()]), documents.groups)


def _joined(several: list[Documents]) -> Documents:
    if len(several) == 1:
        return several[0]
    groups = several[0].groups
    if not isinstance(groups, str) or any(each.groups != groups for each in several):
        groups = [
            group
            for each in several
            for group in (
                [each.groups] * len(each) if isinstance(each.groups, str) else each.groups
            )
        ]
    return replace(several[0], texts=pa.concat_arrays([d.texts for d in several]), groups=groups)
