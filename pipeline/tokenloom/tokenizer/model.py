"""The `model` of a `tokenizer.json`: its vocabulary, merges or scores, and switches."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, Self

from tokenizers import Tokenizer

from tokenloom.tokenizer.json_view import JsonView

ModelKind = Literal["BPE", "Unigram", "WordPiece", "WordLevel"]
Merge = tuple[str, str]

SCORE_STEP = 1 / 16
"""Multiples of this add up exactly in 32-bit floats, over a text of some 100,000 tokens."""


class Model(JsonView):
    """A switch that this kind of model lacks reads as None, False or empty."""

    @classmethod
    def of(
        cls, kind: ModelKind, vocab: Mapping[str, int] | Sequence[tuple[str, float]], **rest: object
    ) -> Self:
        """`vocab` maps tokens to ids, or for a Unigram lists them with their scores."""
        return cls({"type": kind, "vocab": vocab, **rest})

    @property
    def kind(self) -> ModelKind:
        return self._json["type"]

    @property
    def size(self) -> int:
        return len(self._json["vocab"])

    @cached_property
    def entries(self) -> list[tuple[str, int]]:
        """Each token with its id, as listed. A token may stand twice, and so may an id."""
        if self.kind == "Unigram":
            return [(piece, index) for index, (piece, _) in enumerate(self._json["vocab"])]
        return list(self._json["vocab"].items())

    @cached_property
    def vocabulary(self) -> Mapping[str, int]:
        """From token to id. Added tokens may stand outside it."""
        return dict(self.entries) if self.kind == "Unigram" else self._json["vocab"]

    @cached_property
    def merges(self) -> list[Merge]:
        """In order of rank."""
        return [(left, right) for left, right in self._json.get("merges", ())]

    @cached_property
    def scores(self) -> list[float]:
        """A Unigram's log probabilities, by id."""
        return [score for _, score in self._json["vocab"]] if self.kind == "Unigram" else []

    @property
    def prefix(self) -> str:
        """What marks a token that continues a word, such as `##`."""
        return self._json.get("continuing_subword_prefix") or ""

    @property
    def suffix(self) -> str:
        """What marks a token that ends a word, such as `</w>`."""
        return self._json.get("end_of_word_suffix") or ""

    @property
    def byte_fallback(self) -> bool:
        return bool(self._json.get("byte_fallback"))

    @property
    def ignore_merges(self) -> bool:
        return bool(self._json.get("ignore_merges"))

    @property
    def fuse_unk(self) -> bool:
        return bool(self._json.get("fuse_unk"))

    @property
    def dropout(self) -> float | None:
        return self._json.get("dropout")

    @property
    def max_word_length(self) -> int | None:
        """A WordPiece makes one unknown token of a word with more characters."""
        return self._json.get("max_input_chars_per_word")

    @property
    def unknown_id(self) -> int | None:
        """The id that the model gives to text that it has no tokens for."""
        if self.kind == "Unigram":
            return self._json["unk_id"]
        return self._json["vocab"].get(self._json.get("unk_token"))

    def merged(self, left: str, right: str) -> str:
        """The token that a merge makes."""
        return left + right[len(self.prefix) :]

    def without_dropout(self) -> Self:
        return self._with(dropout=None) if "dropout" in self._json else self

    def with_tokens(
        self, ids: Mapping[str, int], scores: Mapping[str, float], merges: Sequence[Merge] = ()
    ) -> Self:
        """With more entries. A Unigram takes `scores`, and its ids must be the next ones."""
        if self.kind == "Unigram":
            return self._with(vocab=[*self._json["vocab"], *([t, scores[t]] for t in ids)])
        grown = self._with(vocab={**self._json["vocab"], **ids})
        return grown._with(merges=[*self._json["merges"], *map(list, merges)]) if merges else grown

    def backend(self) -> Tokenizer:
        """A `tokenizers.Tokenizer` of the model alone, which takes each text as one pre-token."""
        return Tokenizer.from_str(json.dumps({"model": self._json}))


def on_score_grid(scores: Iterable[float]) -> bool:
    return all((score / SCORE_STEP).is_integer() for score in scores)


def best_cut_score(piece: str, scores: Mapping[str, float]) -> float:
    """The score of the best way to spell a Unigram's piece in shorter ones."""
    best = [0.0]
    for end in range(1, len(piece) + 1):
        starts = range(1 if end == len(piece) else 0, end)
        ways = (best[at] + scores.get(piece[at:end], -math.inf) for at in starts)
        best.append(max(ways, default=-math.inf))
    return best[-1]


def never_chosen_score(token: str, worst: float) -> float:
    """A Unigram score below any other way to cut `token`, where `worst` is the lowest score."""
    return round(worst * len(token)) - 10.0
