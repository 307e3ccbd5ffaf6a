"""Encode counted words with a tokenizer's model. They are normalized and split already."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tokenloom.counts.words import Words
from tokenloom.encode.encoder import Encoded, choose_encoder
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import BYTE_LEVEL

_WORDS_AT_ONCE = 500_000


def encode_words(model: Model, words: Words, *, on_bytes: bool) -> Iterator[tuple[slice, Encoded]]:
    """Some rows of `words` at a time, with their ids."""
    bare = TokenizerSpec.of(model.without_dropout()).replace(splits=[BYTE_LEVEL] * on_bytes)
    encoder, _ = choose_encoder(bare, "the base", "auto", words.texts.nbytes)
    for start in range(0, len(words.texts), _WORDS_AT_ONCE):
        rows = slice(start, start + _WORDS_AT_ONCE)
        yield rows, encoder.encode(words.texts[rows].cast(pa.large_string()))


def token_counts(spec: TokenizerSpec, words: Words) -> dict[int, int]:
    """How often each token occurs in `words`."""
    totals = np.zeros(spec.model.size, np.int64)
    for rows, encoded in encode_words(spec.model, words, on_bytes=spec.maps_bytes):
        np.add.at(totals, encoded.ids, np.repeat(words.counts[rows], encoded.lengths))
    used = np.flatnonzero(totals)
    return dict(zip(used.tolist(), totals[used].tolist(), strict=True))
