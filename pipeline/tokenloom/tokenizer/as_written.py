"""A `tokenizer.json` as it is written, before the library renumbers, drops or refuses anything."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from tokenizers import Tokenizer

from tokenloom.errors import UserError
from tokenloom.tokenizer.files import Files

# The library allocates a place for every id below the highest.
_MAX_ID = 2**24


class WrittenTokenizer:
    """The file may be broken, so `added`, `broken_merges` and `backend` may raise anything."""

    def __init__(self, text: str | bytes) -> None:
        self._json = json.loads(text, object_pairs_hook=_ObjectWithRepeats)

    @classmethod
    def read(cls, files: Files) -> Self | None:
        """None unless there is a file that is recognisably a `tokenizer.json`."""
        with suppress(UserError, OSError, ValueError, LookupError, TypeError, RecursionError):
            if file := files.fetch("tokenizer.json"):
                written = cls(file.read_bytes())
                return written if isinstance(written._json["model"]["vocab"], dict | list) else None
        return None

    @cached_property
    def entries(self) -> list[tuple[str, int]]:
        """Each token of the model with its id, even those that a JSON parser drops as repeats."""
        vocabulary = self._json["model"]["vocab"]
        if isinstance(vocabulary, _ObjectWithRepeats):
            return [(text, index) for text, index in vocabulary.pairs if isinstance(index, int)]
        return [(row[0], i) for i, row in enumerate(vocabulary) if row and type(row) is list]

    @property
    def added(self) -> list[tuple[str, int]]:
        """Each added token with the id that the file states."""
        return [(token["content"], token["id"]) for token in self._json.get("added_tokens", ())]

    @property
    def too_large(self) -> str | None:
        """Why loading the file would take too much memory, or None if it is safe to load."""
        if (highest := max((index for _, index in self.entries), default=0)) <= _MAX_ID:
            return None
        return f"it has the id {highest:,}, and the limit is {_MAX_ID:,}"

    @cached_property
    def broken_merges(self) -> dict[int, list[str]]:
        """By rank, the tokens that a merge joins or makes but that the vocabulary lacks."""
        model, broken = self._json["model"], {}
        prefix = model.get("continuing_subword_prefix") or ""
        for rank, merge in enumerate(model.get("merges", ())):
            left, right = merge.split(" ") if isinstance(merge, str) else merge
            needed = left, right, left + right[len(prefix) :]
            if absent := [token for token in needed if token not in model["vocab"]]:
                broken[rank] = absent
        return broken

    def backend(self) -> Tokenizer:
        """Load the file without its broken merges."""
        model = dict(self._json["model"])
        if broken := self.broken_merges:
            model["merges"] = [m for rank, m in enumerate(model["merges"]) if rank not in broken]
        return Tokenizer.from_str(json.dumps({**self._json, "model": model}))


class _ObjectWithRepeats(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs
