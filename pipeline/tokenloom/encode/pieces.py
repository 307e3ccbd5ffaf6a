"""Cuts words into the pieces of a Unigram or a WordPiece model, as `tokenizers` does."""

import numpy as np

from tokenloom.encode.pairs import ABSENT
from tokenloom.encode.trie import (
    NO_ID,
    ROOT,
    Trie,
    build_trie,
    child,
    fallback_ids,
    id_of,
    node_of,
    write_fallback,
)
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import Bytes, Integers, decode, pointer
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.model import Model

_UNKNOWN_PENALTY = 10.0  # below the lowest score


class UnigramEncoder:
    def __init__(self, model: Model, *, on_bytes: bool) -> None:
        complete = on_bytes and all(char in model.vocabulary for char in CHAR_OF_BYTE.values())
        if not complete and (model.unknown_id is None or (on_bytes and model.byte_fallback)):
            raise NotNative("the Unigram has no plain way to write an unknown character")
        self._trie, self._on_bytes = build_trie(model.vocabulary, on_bytes=on_bytes), on_bytes
        scores = np.array([*model.scores, min(model.scores) - _UNKNOWN_PENALTY])
        self._scores = scores[self._trie.ids]  # by node; where no token ends, an unknown's
        self._unknown_score, self._fallback = scores[-1], fallback_ids(model)
        self._unknown = NO_ID if model.unknown_id is None else model.unknown_id

    def encode(self, text: Bytes, spans: Integers) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words `text[start:stop]` end to end, and how many each word has."""
        sizes = spans[:, 1] - spans[:, 0]
        ids, lengths = np.empty(sizes.sum(), np.int32), np.empty(len(spans), np.int32)
        places = sizes.max(initial=0) + 1
        work = np.empty(places), np.empty(places, np.int32), np.empty(places, np.int32)
        model = self._trie, self._scores, self._unknown, self._unknown_score, self._fallback
        return ids[: _best_paths(*model, self._on_bytes, text, spans, *work, ids, lengths)], lengths


class WordPieceEncoder:
    def __init__(self, model: Model, *, on_bytes: bool) -> None:
        if model.unknown_id is None or on_bytes:
            raise NotNative("the WordPiece is on bytes, or has no unknown token")
        trie = build_trie(model.vocabulary, on_bytes=False)
        prefix = np.frombuffer(bytearray(model.prefix.encode()), np.uint8)
        self._model = trie, prefix, model.unknown_id, model.max_word_length or 0

    def encode(self, text: Bytes, spans: Integers) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words `text[start:stop]` end to end, and how many each word has."""
        ids = np.empty((spans[:, 1] - spans[:, 0]).sum(), np.int32)
        lengths = np.empty(len(spans), np.int32)
        return ids[: _longest_first(*self._model, text, spans, ids, lengths)], lengths


@borrowing_kernel
def _best_paths(
    trie: Trie,
    scores: np.ndarray,
    unknown: int,
    unknown_score: float,
    fallback: np.ndarray,
    on_bytes: bool,
    text: Bytes,
    spans: Integers,
    totals: np.ndarray,
    sizes: np.ndarray,
    tokens: np.ndarray,
    result: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """`totals`, `sizes` and `tokens` describe the best path to each place, and its last token."""
    data, ids, used = pointer(text), pointer(result), 0
    path = pointer(totals), pointer(sizes), pointer(tokens)
    total_to, size_to, token_to = path
    for word in range(len(spans)):
        first, length, begun = spans[word, 0], spans[word, 1] - spans[word, 0], used
        for at in range(length + 1):
            total_to[at], size_to[at] = 0.0, 0
        start = 0
        while start < length:
            next_start = start + (1 if on_bytes else decode(data, first + start)[1])
            node, at, known = ROOT, start, False
            while at < length:
                node, at = child(trie, node, data[first + at]), at + 1
                if node == ABSENT:
                    break
                token = pointer(trie.ids)[node]
                if token != NO_ID:
                    _offer(path, start, at, token, pointer(scores)[node])
                    known |= at == next_start
            if not known:
                _offer(path, start, next_start, unknown, unknown_score)
            start = next_start

        # Turn the path round, so that each token is found at its start. Unknowns in a row are one.
        at, size, token = length, size_to[length], token_to[length]
        while at > 0:
            at -= size
            while at > 0 and token == unknown and token_to[at] == unknown:
                at, size = at - size_to[at], size + size_to[at]
            size_to[at], token_to[at], size, token = size, token, size_to[at], token_to[at]
        while at < length:
            start, token, at = at, token_to[at], at + size_to[at]
            if token == unknown:
                token = id_of(trie, data, first + start, first + at)
            grown = used
            if token == NO_ID:
                grown = write_fallback(
                    pointer(fallback), data, first + start, first + at, ids, used
                )
            if grown == used:
                ids[used], grown = unknown if token == NO_ID else token, used + 1
            used = grown
        lengths[word] = used - begun
    return used


@borrowing_inline
def _offer(path: tuple[np.ndarray, ...], start: int, end: int, token: int, score: float) -> None:
    """Of equally good paths, the one whose last token is longest stays."""
    total_to, size_to, token_to = path
    if not size_to[end] or score + total_to[start] > total_to[end]:
        total_to[end], size_to[end], token_to[end] = score + total_to[start], end - start, token


@borrowing_kernel
def _longest_first(
    trie: Trie,
    prefix: Bytes,
    unknown: int,
    most_characters: int,
    text: Bytes,
    spans: Integers,
    result: np.ndarray,
    lengths: np.ndarray,
) -> int:
    data, ids, used = pointer(text), pointer(result), 0
    continued = node_of(trie, pointer(prefix), 0, len(prefix))
    for word in range(len(spans)):
        start, stop, begun, root, characters = spans[word, 0], spans[word, 1], used, ROOT, 0
        for at in range(start, stop):
            characters += data[at] & 0xC0 != 0x80
        while start < stop and characters <= most_characters and root != ABSENT:
            node, at, end = root, start, start
            while at < stop:
                node, at = child(trie, node, data[at]), at + 1
                if node == ABSENT:
                    break
                if pointer(trie.ids)[node] != NO_ID:
                    ids[used], end = pointer(trie.ids)[node], at
            if end == start:
                break
            start, used, root = end, used + 1, continued
        if start < stop:
            ids[begun], used = unknown, begun + 1
        lengths[word] = used - begun
    return used
