"""Spell any bytes in the tokens of an old vocabulary, as they would be in the middle of a text."""

import re
from collections.abc import Container, Mapping
from typing import Any

from tokenizers import Tokenizer

from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, to_chars
from tokenloom.tokenizer.legacy import maps_bytes, unknown_id, vocabulary_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.steps import pretokens

# Put before a text so that no step takes it for a start. No accent composes with this letter.
_ANCHOR = "q"
_STRAY_BYTE = re.compile("([\udc80-\udcff])")


def longest_first(text: str, vocabulary: Container[str], prefix: str) -> list[str]:
    """As WordPiece cuts a word, or with `prefix` before it, the rest of one. Empty if it can't."""
    found: list[str] = []
    shortest = len(prefix) + 1 if text.startswith(prefix) and text != prefix else 1
    while True:
        ends = range(len(text), shortest - 1, -1)
        end = next((end for end in ends if text[:end] in vocabulary), None)
        if end is None:
            return []
        found.append(text[:end])
        if end == len(text):
            return found
        text, shortest = prefix + text[end:], len(prefix) + 1


class Speller:
    def __init__(self, old: Pretrained) -> None:
        self._tokenizer: Tokenizer = old.spec.backend()
        self._model = self._tokenizer.model
        self._spec: Mapping[str, Any] = old.spec
        self._vocabulary = vocabulary_of(old.spec)
        self._on_bytes = maps_bytes(old.spec)
        self._unknown = unknown_id(old.spec)
        self._anchor = "".join(pretokens(self._tokenizer, _ANCHOR))

    def __call__(self, data: bytes) -> tuple[int, ...]:
        """What the vocabulary can't spell is left out, so the result may be empty."""
        if self._on_bytes:
            ids = self._of_word(to_chars(data))
        else:
            runs = _STRAY_BYTE.split(data.decode(errors="surrogateescape"))
            ids = [index for run in runs if run for index in self._of_run(run)]
        return tuple(index for index in ids if index != self._unknown)

    def _of_run(self, text: str) -> list[int]:
        if _STRAY_BYTE.match(text):
            token = FALLBACK_TOKENS[ord(text) & 0xFF]
            return [self._vocabulary[token]] if token in self._vocabulary else []
        first, *others = pretokens(self._tokenizer, _ANCHOR + text) or [""]
        rest = first.removeprefix(self._anchor)
        return self._of_rest(rest) + [index for word in others for index in self._of_word(word)]

    def _of_rest(self, text: str) -> list[int]:
        if self._spec["model"]["type"] != "WordPiece" or not text:
            return self._of_word(text)
        prefix = self._spec["model"]["continuing_subword_prefix"]
        return [self._vocabulary[t] for t in longest_first(prefix + text, self._vocabulary, prefix)]

    def _of_word(self, word: str) -> list[int]:
        return [token.id for token in self._model.tokenize(word)] if word else []
