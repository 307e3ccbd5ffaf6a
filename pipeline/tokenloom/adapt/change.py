"""A change of vocabulary as the weights need it, and the old tokens that make up a new one."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path

from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat import Chat
from tokenloom.runtime.manifest import write_json
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, to_chars
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import pretokens

ID_MAP = "id_map.json"
ID_MAP_VERSION = 1
# Put before a text so that no step takes it for a start. No accent composes with this letter.
ANCHOR = "q"
_STRAY_BYTE = re.compile("([\udc80-\udcff])")


@dataclass(frozen=True)
class Change:
    """A new tokenizer, and where its embedding rows come from. Each id is in `kept` or `pieces`."""

    tokenizer: ConfiguredTokenizer
    """The new tokenizer."""
    kept: Mapping[int, int]
    """From a new id to the old id whose rows it keeps."""
    pieces: Mapping[int, tuple[int, ...]]
    """From a new id to the old ids whose mean it starts as; with none, the mean of all rows."""
    stop_tokens: tuple[str, ...] = ()
    """Tokens that end generation, beside those that did so before and are still there."""
    notes: tuple[str, ...] = ()
    chat: Chat | None = None
    """The chat template, if it was chosen in this run."""

    def stop_ids(self, base: LoadedTokenizer | None = None) -> list[int]:
        """The ids at which a model with the new tokenizer should stop, the `base`'s among them."""
        stops = dict.fromkeys([self.tokenizer.roles.get("eos_token"), *self.stop_tokens])
        ids = [self.tokenizer.spec.model.vocabulary[token] for token in stops if token]
        before = base.stop_ids if base else ()
        return ids + [new for new, old in self.kept.items() if old in before and new not in ids]


@dataclass(frozen=True)
class TokenTensor:
    """A stored tensor that has one slice for each token."""

    name: str
    file: str
    axis: int
    parameters: tuple[str, ...]
    """The names of the parameters that it fills in the loaded model; tied ones share a tensor."""


def write_id_map(folder: Path, change: Change, old_ids: int) -> None:
    """Write, for each old id, the new id that has its rows, or null."""
    old_to_new: list[int | None] = [None] * old_ids
    for new, old in change.kept.items():
        old_to_new[old] = new
    contents = {"format": "tokenloom-id-map", "format_version": ID_MAP_VERSION}
    write_json(folder / ID_MAP, contents | {"old_to_new": old_to_new})


class BaseEncoder:
    """Gives the old tokens of any bytes, as they would be in the middle of a text."""

    def __init__(self, base: TokenizerSpec) -> None:
        self._tokenizer, self._model, self._on_bytes = base.backend(), base.model, base.maps_bytes
        self._tokenize = self._tokenizer.model.tokenize
        self._vocabulary, self._unknown = base.model.vocabulary, base.model.unknown_id
        self._anchor = "".join(pretokens(self._tokenizer, ANCHOR))

    def encode(self, data: bytes) -> tuple[int, ...]:
        """The ids. What the vocabulary can't encode is left out, so there may be none."""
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
        first, *others = pretokens(self._tokenizer, ANCHOR + text) or [""]
        rest = first.removeprefix(self._anchor)
        return self._of_rest(rest) + [index for word in others for index in self._of_word(word)]

    def _of_rest(self, text: str) -> list[int]:
        if self._model.kind != "WordPiece" or not text:
            return self._of_word(text)
        prefix = self._model.prefix
        return [self._vocabulary[t] for t in longest_first(prefix + text, self._vocabulary, prefix)]

    def _of_word(self, word: str) -> list[int]:
        return [token.id for token in self._tokenize(word)] if word else []


def longest_first(text: str, vocabulary: Container[str], prefix: str) -> list[str]:
    """Cut a word as WordPiece does, or a word's rest if it has `prefix`. Empty if it can't."""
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
