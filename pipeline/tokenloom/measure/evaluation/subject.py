"""A tokenizer made ready to be measured: nothing cut, padded, added or left to chance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from tokenloom.errors import UserError
from tokenloom.tokenizer.legacy import tokens_of, unknown_id
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.spec import Token

_EASY_CUTS = (("one two", " three four"), ("one two\n", "three four"))


@dataclass(frozen=True)
class Subject:
    name: str
    spec: dict[str, Any]
    backend: Any
    tokens: dict[int, Token]
    unknown: int | None

    @property
    def id_limit(self) -> int:
        """One more than the highest id. The ids may have gaps."""
        return next(reversed(self.tokens)) + 1

    def encode(self, texts: Sequence[str], *, offsets: bool = False) -> list[Any]:
        encode = self.backend.encode_batch if offsets else self.backend.encode_batch_fast
        with self._refusals():
            return encode(texts, add_special_tokens=False)

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(len, self.encode(texts)), np.int64, len(texts))

    def cuts_cleanly(self, left: str, right: str) -> bool:
        """Whether these two texts have the same tokens apart as together."""
        first, second, whole = self.encode([left, right, left + right])
        return first.ids + second.ids == whole.ids

    @property
    def can_be_cut(self) -> bool:
        """False for one that puts a mark before every text, as Llama 2 does."""
        return any(self.cuts_cleanly(*cut) for cut in _EASY_CUTS)

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # `tokenizers` raises the bare Exception
            raise UserError(
                f"{self.name} can't encode some text: {error}\n"
                "Mend it (tokenloom check shows how), or leave it out of tokenizers."
            ) from error


def make_subject(name: str, pretrained: Pretrained) -> Subject:
    model = pretrained.spec["model"]
    spec: dict[str, Any] = pretrained.spec | {
        "model": model | {"dropout": None} if "dropout" in model else model,
        "post_processor": None,
    }
    backend = spec.backend()
    # Loading renumbers added tokens whose ids leave a gap or collide.
    spec["added_tokens"] = [
        token | {"id": index}
        for token in spec["added_tokens"]
        if (index := backend.token_to_id(token["content"])) is not None
    ]
    if not (tokens := tokens_of(spec)):
        raise UserError(f"{name} has no tokens. Train it, or leave it out of tokenizers.")
    return Subject(name, spec, backend, tokens, unknown_id(spec))


def flat_ids(encodings: Sequence[Any]) -> np.ndarray:
    ids = chain.from_iterable(encoding.ids for encoding in encodings)
    return np.fromiter(ids, np.int64, sum(map(len, encodings)))
