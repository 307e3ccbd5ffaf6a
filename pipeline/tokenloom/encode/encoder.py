"""Chooses what encodes text: the native encoder, or the `tokenizers` library for any tokenizer."""

from abc import ABC, abstractmethod
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import buffers_of, text_array
from tokenloom.errors import UserError
from tokenloom.runtime.budget import MB
from tokenloom.scan.pattern import NotNative
from tokenloom.tokenizer.spec import TokenizerSpec

Engine = Literal["auto", "tokenizers", "native"]
Wrap = tuple[int | None, int | None]
"""The id to put before each document, and the one to put after it."""

# Under this much text, loading kernels costs more than it saves.
SMALL_TEXT_BYTES = 4 * MB
# The library's result takes some 100 bytes a token, so it gets little text at once.
_LIBRARY_BYTES = 500_000
_CHECKED_BYTES = 8_000


class Encoded(NamedTuple):
    ids: np.ndarray
    ends: np.ndarray
    """Where the ids of each document end."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    def document(self, row: int) -> np.ndarray:
        return self.ids[self.ends[row - 1] if row else 0 : self.ends[row]]


class Encoder(ABC):
    """Gives the ids that `tokenizers` gives without its post-processor. Threads may share it."""

    engine: str
    dtype: np.dtype

    @abstractmethod
    def encode(self, texts: pa.Array, wrap: Wrap = (None, None)) -> Encoded:
        """Encode large strings, none of them null."""

    def ids_of(self, text: str) -> np.ndarray:
        return self.encode(text_array([text.encode()])).ids


class LibraryEncoder(Encoder):
    engine = "tokenizers"

    def __init__(self, spec: TokenizerSpec, name: str) -> None:
        self.dtype, self._name = id_type(spec), name
        self.backend = spec.replace(post_processors=()).exact_backend()

    def encode(self, texts: pa.Array, wrap: Wrap = (None, None)) -> Encoded:
        before, after = ([] if token is None else [token] for token in wrap)
        offsets = buffers_of(texts)[1]
        edges = np.searchsorted(offsets, range(0, offsets[-1], _LIBRARY_BYTES))
        ids, lengths = [np.empty(0, self.dtype)], list[int]()
        for start, stop in pairwise(sorted({0, *edges.tolist(), len(texts)})):
            try:
                encodings = self.backend.encode_batch_fast(texts[start:stop].to_pylist())
            except Exception as error:  # `tokenizers` raises the bare Exception
                raise UserError(
                    f"{self._name} can't encode some text: {error}\n"
                    "Mend it (tokenloom check shows how), or use another tokenizer."
                ) from error
            rows = [before + encoding.ids + after for encoding in encodings]
            ids.append(np.fromiter(chain.from_iterable(rows), self.dtype))
            lengths += map(len, rows)
        return Encoded(np.concatenate(ids), np.cumsum(lengths, dtype=np.int64))


class CheckedEncoder(Encoder):
    """The native encoder, with documents from all through the text held against the library."""

    engine = "native"

    def __init__(self, native: Encoder, library: LibraryEncoder, name: str) -> None:
        self._native, self._library, self._name, self.dtype = native, library, name, native.dtype
        self._credit = 16 * _CHECKED_BYTES

    def encode(self, texts: pa.Array, wrap: Wrap = (None, None)) -> Encoded:
        encoded = self._native.encode(texts, wrap)
        sizes = np.diff(buffers_of(texts)[1])
        self._credit += int(sizes.sum()) // 4000  # the library is some 100 times as slow
        for row in np.random.default_rng(len(encoded.ids)).permutation(len(texts))[:16].tolist():
            if self._credit <= 0:
                break
            text, ours = texts[row : row + 1], encoded.document(row)
            if sizes[row] > 4 * _CHECKED_BYTES:
                text = text_array([text[0].as_py()[:_CHECKED_BYTES].encode()])
                ours = self._native.encode(text, wrap).ids
            self._credit -= text.nbytes + 100
            if not np.array_equal(ours, self._library.encode(text, wrap).ids):
                raise UserError(
                    f"The native encoder and tokenizers give other ids for {self._name}, on a "
                    f"document that starts with {text[0].as_py()[:40]!r}.\n"
                    "This is a fault of tokenloom. Use engine=tokenizers, and please report it."
                )
        return encoded


def choose_encoder(
    spec: TokenizerSpec,
    name: str,
    engine: Engine,
    text_bytes: int | None,
    library: LibraryEncoder | None = None,
) -> tuple[Encoder, str | None]:
    """The encoder for so much text, and what kept the native one from being it, if anything did."""
    library = library or LibraryEncoder(spec, name)
    small = text_bytes is not None and text_bytes < SMALL_TEXT_BYTES
    if engine == "tokenizers" or (engine == "auto" and small):
        return library, None
    from tokenloom.encode.native import NativeEncoder

    try:
        return CheckedEncoder(NativeEncoder(spec), library, name), None
    except NotNative as reason:
        return library, str(reason)


def id_limit(spec: TokenizerSpec) -> int:
    """One more than the highest id."""
    return max([*spec.model.vocabulary.values(), *spec.added_ids.values()], default=0) + 1


def id_type(spec: TokenizerSpec) -> np.dtype:
    return np.dtype("<u2" if id_limit(spec) <= 1 << 16 else "<u4")
