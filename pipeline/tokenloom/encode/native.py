"""The native encoder: a scanner, a model's tables, and a cache of pre-tokens for each thread."""

import threading

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import buffers_of
from tokenloom.encode.bpe import BpeEncoder, uncrossed_pairs
from tokenloom.encode.cache import NO_TOKEN, WordCache
from tokenloom.encode.encoder import Encoded, Encoder, Wrap, id_type
from tokenloom.encode.pieces import UnigramEncoder, WordPieceEncoder
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.scanner import Scanner
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.spec import TokenizerSpec

WordEncoder = BpeEncoder | UnigramEncoder | WordPieceEncoder
_MODELS: dict[str, type[WordEncoder]] = {
    "BPE": BpeEncoder,
    "Unigram": UnigramEncoder,
    "WordPiece": WordPieceEncoder,
}


def word_encoder(model: Model, *, on_bytes: bool) -> WordEncoder:
    """What encodes single pre-tokens. With `on_bytes` they are given without the byte mapping."""
    if model.kind not in _MODELS:
        raise NotNative(f"the model is a {model.kind}")
    return _MODELS[model.kind](model, on_bytes=on_bytes)


class NativeEncoder(Encoder):
    """Making one raises `NotNative` if the tokenizer has a part that it doesn't know."""

    engine = "native"

    def __init__(self, spec: TokenizerSpec) -> None:
        model, on_bytes = spec.model, spec.maps_bytes
        self.dtype = id_type(spec)
        self._scanner = Scanner(spec.normalizers, spec.splits, spec.added_tokens)
        self._words = word_encoder(model, on_bytes=on_bytes)
        unsplit = model.kind == "BPE" and not self._scanner.splits
        self._cuts = uncrossed_pairs(model, on_bytes=on_bytes) if unsplit else None
        self._thread = threading.local()

    def encode(self, texts: pa.Array, wrap: Wrap = (None, None)) -> Encoded:
        if not (cache := getattr(self._thread, "cache", None)):
            cache = WordCache(self._words.encode, self._scanner.dropped, self.dtype.itemsize)
            self._thread.cache = cache
        opening, closing = (NO_TOKEN if token is None else token for token in wrap)
        ids, ends, size = [np.empty(0, self.dtype)], [np.empty(0, np.int64)], 0
        for text, marks in self._scanner.scan(*buffers_of(texts)):
            if self._cuts is not None:
                marks[1:] |= self._cuts[text.data[:-1], text.data[1:]]
            its_ids, its_ends = cache.encode(text, marks, opening, closing)
            ids.append(its_ids)
            ends.append(its_ends + size)
            size += len(its_ids)
        return Encoded(np.concatenate(ids), np.concatenate(ends))
