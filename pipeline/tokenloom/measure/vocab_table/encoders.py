"""The encoders that count tokens for `vocab.tsv`. They run briefly, so must be quick to set up."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import buffers_of
from tokenloom.encode.encoder import Encoded, Encoder, LibraryEncoder
from tokenloom.scan.pattern import NotNative
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL

if TYPE_CHECKING:
    from tokenloom.encode.native import WordEncoder


def for_texts(spec: TokenizerSpec, *, native: bool) -> Encoder:
    if native:
        from tokenloom.encode.native import NativeEncoder

        with suppress(NotNative):
            return NativeEncoder(spec)
    return LibraryEncoder(spec, "The tokenizer")


def for_words(spec: TokenizerSpec, *, native: bool) -> Callable[[pa.Array], Encoded]:
    """Counted words are normalized and split already, and distinct, so no cache would help."""
    if native:
        from tokenloom.encode.native import word_encoder

        with suppress(NotNative):
            return partial(_encode_words, word_encoder(spec.model, on_bytes=spec.maps_bytes))
    kinds, splits = [step.kind for step in spec.splits], [BYTE_LEVEL] * spec.maps_bytes
    if "ByteLevel" in kinds:  # a WordPiece on bytes cuts long words after the mapping
        splits += spec.splits[kinds.index("ByteLevel") + 1 :]
    library = LibraryEncoder(TokenizerSpec.of(spec.model).replace(splits=splits), "The tokenizer")
    return lambda words: library.encode(words.cast(pa.large_string()))


def documents_with(encoded: Encoded, ids: int) -> np.ndarray:
    """The ids of each document, once each, end to end."""
    starts = np.arange(len(encoded.ends), dtype=np.min_scalar_type(ids * (len(encoded.ends) + 1)))
    keys = np.sort(np.repeat(starts * ids, encoded.lengths) + encoded.ids)
    return (np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]]) % ids).astype(np.int64)


def _encode_words(encoder: "WordEncoder", words: pa.Array) -> Encoded:
    from tokenloom.scan.text import PADDING

    data, offsets = buffers_of(words)
    padded = np.append(data, np.zeros(PADDING, np.uint8))
    ids, lengths = encoder.encode(padded, np.column_stack([offsets[:-1], offsets[1:]]))
    return Encoded(ids, np.cumsum(lengths))
