"""A model of a `tokenizer.json` that grows at its end, by symbols and by joining its tokens.

New merges rank last, and a new Unigram piece scores just above its parts. So both only join tokens
that the old model gives, and move none of its cuts.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from tokenloom.text.byte_level import FALLBACK_TOKENS, to_bytes
from tokenloom.text.token_bytes import maps_bytes, unknown_id, vocabulary_of

# Too little to outweigh a choice of the old model's, but enough to survive as a 32-bit float.
_JOIN_BONUS = 2**-16
_DECODED_AS_BYTE = re.compile("<0x..>")


class Growth:
    """The model of `spec` must have an entry for each id, those of added tokens included."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec, model = spec, spec["model"]
        self.kind: str = model["type"]
        self.prefix: str = model.get("continuing_subword_prefix") or ""
        self.suffix: str = model.get("end_of_word_suffix") or ""
        self.falls_back: bool = model.get("byte_fallback", False)
        self._on_bytes = maps_bytes(spec)
        self.old = vocabulary_of(spec)
        self.new: dict[str, tuple[int, ...]] = {}
        """Each new token, with the old ids that its text had."""
        self.merges: list[tuple[str, str]] = []
        self.scores: dict[str, float] = dict(model["vocab"]) if self.kind == "Unigram" else {}
        self.first_id = len(model["vocab"])

        added = [token["content"] for token in spec["added_tokens"]]
        self._added = re.compile(b"|".join(re.escape(text.encode()) for text in added) or b"(?!)")
        symbols = (score for token, score in self.scores.items() if len(token) == 1)
        self._symbol_score = min(symbols, default=0.0)

    def __contains__(self, token: str) -> bool:
        return token in self.old or token in self.new

    def bare(self, token: str) -> str:
        """Without what marks its place in a word."""
        return token.removeprefix(self.prefix).removesuffix(self.suffix)

    def data(self, token: str) -> bytes:
        return to_bytes(self.bare(token)) if self._on_bytes else self.bare(token).encode()

    def symbols(self, word: str) -> list[str]:
        """The characters of a pre-token, as the vocabulary would spell each there."""
        marked = [word[0], *(self.prefix + character for character in word[1:])]
        return [*marked[:-1], marked[-1] + self.suffix]

    def joined(self, parts: Sequence[str]) -> str:
        return parts[0] + "".join(part[len(self.prefix) :] for part in parts[1:])

    def can_add(self, token: str) -> bool:
        """Whether it is new, would be decoded as its text, and isn't cut up by an added token."""
        misread = self.falls_back and _DECODED_AS_BYTE.fullmatch(token)
        return not (token in self or misread or self._added.search(self.data(token)))

    def add_symbol(self, symbol: str) -> str:
        fallback = [self.old.get(FALLBACK_TOKENS[byte]) for byte in self.data(symbol)]
        before = fallback if self.falls_back and None not in fallback else [unknown_id(self._spec)]
        self.new[symbol] = tuple(index for index in before if index is not None)
        if self.kind == "Unigram":
            self.scores[symbol] = self._symbol_score
        return symbol

    def join(self, parts: Sequence[str]) -> str:
        """Add the token that these make. A BPE joins two at a time."""
        token = self.joined(parts)
        self.new[token] = self.old_ids(parts)
        if self.kind == "BPE":
            left, right = parts
            self.merges.append((left, right))
        elif self.kind == "Unigram":
            bonus = _JOIN_BONUS * (len(parts) - 1)
            self.scores[token] = sum(self.scores[part] for part in parts) + bonus
        return token

    def old_ids(self, tokens: Iterable[str]) -> tuple[int, ...]:
        each = (self.new[token] if token in self.new else [self.old[token]] for token in tokens)
        return tuple(chain.from_iterable(each))

    def model_knowing(self, symbols: Sequence[str]) -> dict[str, Any]:
        """The old model with these symbols from `first_id` on, so that it can spell any word."""
        scores = dict.fromkeys(symbols, self._symbol_score)
        return self._with(symbols, scores, []) | {"dropout": None}

    def spec(self) -> dict[str, Any]:
        return self._spec | {"model": self._with(list(self.new), self.scores, self.merges)}

    def _with(
        self, tokens: Sequence[str], scores: dict[str, float], merges: list[tuple[str, str]]
    ) -> dict[str, Any]:
        model = self._spec["model"]
        if self.kind == "Unigram":
            return model | {"vocab": [*model["vocab"], *([each, scores[each]] for each in tokens)]}
        ids = {token: index for index, token in enumerate(tokens, self.first_id)}
        model = model | {"vocab": model["vocab"] | ids}
        return model | {"merges": [*model["merges"], *map(list, merges)]} if merges else model
