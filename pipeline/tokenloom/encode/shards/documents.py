"""Encodes batches of documents for shards: with their end tokens, masks and split."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from tokenloom.corpus.batches import Documents, text_array
from tokenloom.counts.samples import hashes_of
from tokenloom.counts.table import splitmix
from tokenloom.encode.conversations import encode_conversations, reply_mark
from tokenloom.encode.encoder import Encoded, Engine, LibraryEncoder, choose_encoder
from tokenloom.encode.shards.texts import Piece, Texts
from tokenloom.encode.shards.tokens import ROW, Tokens, by_row
from tokenloom.tokenizer.spec import TokenizerSpec

GroupSums = dict[str, Counter[str]]
"""By group: documents, tokens, and the other figures of the manifest."""


@dataclass(frozen=True)
class Encoding:
    """All that decides a document's ids."""

    spec: TokenizerSpec
    name: str
    engine: Engine
    text_bytes: int | None
    bos: int | None
    eod: int
    secret: str
    masked: bool
    validation: float


class DocumentEncoder:
    """Threads may share it."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._library = LibraryEncoder(encoding.spec, encoding.name)
        self.encoder, self.why_not_native = choose_encoder(
            encoding.spec, encoding.name, encoding.engine, encoding.text_bytes, self._library
        )

    def cuts_cleanly(self, left: str, right: str) -> bool:
        """Whether a token ends between the two, and those before it don't depend on `right`."""
        # Within a long run, such as of digits, tokens may end here only by where `left` starts.
        lefts = [left, left[1:], left[2:]]
        texts = [text.encode() for each in lefts for text in (each, each + right)]
        encoded = self._library.encode(text_array(texts))
        pairs = ((encoded.document(at), encoded.document(at + 1)) for at in range(0, len(texts), 2))
        return all(np.array_equal(alone, both[: len(alone)]) for alone, both in pairs)

    def encode(self, texts: Texts) -> tuple[Tokens, GroupSums]:
        documents, piece, encoding = texts.documents, texts.piece, self._encoding
        if documents.kind == "conversations":
            encoded, mask = self._conversations(documents)
        else:
            wrap = encoding.bos, encoding.eod
            encoded = (
                self._piece(documents, piece)
                if piece
                else self.encoder.encode(documents.texts, wrap)
            )
            mask = np.ones(len(encoded.ids) if encoding.masked else 0, bool)
        rows = np.zeros(len(documents), ROW)
        rows["length"], rows["closes"] = encoded.lengths, not piece or piece.closes
        if encoding.validation:
            # Mixed again, to be independent of the text that counting held out.
            draws = splitmix(self._content_hashes(texts))
            rows["validation"] = draws < np.uint64(encoding.validation * 2**64)
        tokens = Tokens(rows, encoded.ids, mask)
        return tokens, self._sums(documents, tokens)

    def _piece(self, documents: Documents, piece: Piece) -> Encoded:
        context = piece.context or ""
        before = self._encoding.bos if piece.context is None else None
        wrap = before, self._encoding.eod if piece.closes else None
        text = text_array([(context + documents.texts[0].as_py()).encode()])
        ids = self.encoder.encode(text, wrap).ids[len(self._library.ids_of(context)) :]
        return Encoded(ids, np.array([len(ids)]))

    def _conversations(self, documents: Documents) -> tuple[Encoded, np.ndarray]:
        """A template may have written the first and the last token itself."""
        bos, eod, secret = self._encoding.bos, self._encoding.eod, self._encoding.secret
        ids, masks, ends = list[int](), list[np.ndarray](), []
        texts = documents.texts.to_pylist()
        for own, mask in encode_conversations(self._library.backend, texts, secret):
            before = [] if bos is None or own[:1] == [bos] else [bos]
            after = [] if own[-1:] == [eod] else [eod]
            ids += before + own + after
            masks += np.zeros(len(before), bool), mask, np.zeros(len(after), bool)
            ends.append(len(ids))
        return Encoded(np.array(ids, self.encoder.dtype), np.array(ends)), np.concatenate(masks)

    def _content_hashes(self, texts: Texts) -> np.ndarray:
        """Copies of a document have the same one, so none is both trained and validated on."""
        if texts.piece:
            return np.array([texts.piece.document_hash], np.uint64)
        contents, secret = texts.documents.texts, self._encoding.secret
        if texts.documents.kind == "conversations":
            plain = (text.replace(reply_mark(secret), "") for text in contents.to_pylist())
            contents = text_array([text.replace(secret, "").encode() for text in plain])
        return hashes_of(contents)

    def _sums(self, documents: Documents, tokens: Tokens) -> GroupSums:
        rows, edges = tokens.rows, tokens.edges
        columns = {
            "documents": rows["closes"],
            "tokens": rows["length"],
            "checksum": hashes_of(by_row(tokens.ids, edges)),
        }
        if documents.kind == "conversations":
            replies = _count_by_row(tokens.mask, edges)
            columns |= {"conversations": rows["closes"], "assistant_tokens": replies}
            columns["without_reply"] = replies == 0
        else:
            columns["bytes"] = np.diff(documents.offsets())
        if (unknown := self._encoding.spec.model.unknown_id) not in (None, self._encoding.eod):
            columns["unknown_tokens"] = _count_by_row(tokens.ids == unknown, edges)
        members: dict[str, list[int] | slice]
        if isinstance(documents.groups, str):
            members = {documents.groups: slice(None)}
        else:
            places = defaultdict(list)
            for row, group in enumerate(documents.groups):
                places[group].append(row)
            members = dict(places)
        return {
            group: Counter({name: int(values[own].sum()) for name, values in columns.items()})
            for group, own in members.items()
        }


def _count_by_row(flags: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(flags).searchsorted(edges))
