"""Write counted words as the base's tokens, with a stand-in token for each symbol that it lacks."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
from tokenizers import Tokenizer

from tokenloom.counts.words import Words
from tokenloom.text.layout import Layout
from tokenloom.trainers.symbols import CODE_POINTS, symbol_keys

_WORDS_AT_ONCE = 10_000


def segment(words: Words, layout: Layout, segmenter: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """All ids end to end, and where each word's begin."""
    ids, lengths = [np.empty(0, np.int32)], [np.zeros(1, np.int32)]
    for batch in _spelt(words, layout):
        encodings = segmenter.encode_batch_fast(batch, add_special_tokens=False)
        encoded = [encoding.ids for encoding in encodings]
        ids.append(np.fromiter(chain.from_iterable(encoded), np.int32))
        lengths.append(np.fromiter(map(len, encoded), np.int32, len(encoded)))
    return np.concatenate(ids), np.cumsum(np.concatenate(lengths), dtype=np.int64)


def _spelt(words: Words, layout: Layout) -> Iterator[list[str]]:
    for _, keys, lengths in symbol_keys(words, layout):
        text = (keys % CODE_POINTS).astype("<u4").tobytes().decode("utf-32-le")
        spelt = [text[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])]
        for first in range(0, len(spelt), _WORDS_AT_ONCE):
            yield spelt[first : first + _WORDS_AT_ONCE]
