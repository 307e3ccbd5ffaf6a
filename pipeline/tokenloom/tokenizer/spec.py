"""A typed view of a whole `tokenizer.json`, and the bytes that each of its tokens stands for."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from tokenizers import Tokenizer, models

from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, is_mapped, to_bytes
from tokenloom.tokenizer.json_view import JsonView
from tokenloom.tokenizer.model import Model
from tokenloom.tokenizer.post_processor import Wrapping, wrapping_of
from tokenloom.tokenizer.steps import METASPACE, Step, chain, has_byte_level, unchain

_FALLBACK_BYTES = {token: bytes([byte]) for byte, token in enumerate(FALLBACK_TOKENS)}


@dataclass(frozen=True, slots=True)
class Token:
    spelling: str
    """As `tokenizer.json` writes it, such as `Ġthe` or `##ing`."""
    data: bytes
    """Its UTF-8, which may hold part of a character. A word's start is a leading space."""
    kind: Literal["piece", "fallback", "added", "special"]


class AddedToken(JsonView):
    """A string that is cut out of the text before the model sees it."""

    @classmethod
    def of(cls, text: str, *, special: bool) -> Self:
        """One that matches just its text. It has no id until `with_id`."""
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        return cls({"content": text, **flags, "special": special})

    @property
    def text(self) -> str:
        return self._json["content"]

    @property
    def id(self) -> int:
        return self._json["id"]

    @property
    def special(self) -> bool:
        return self._json["special"]

    @property
    def flags(self) -> list[str]:
        """Which are set of `single_word`, `lstrip`, `rstrip`, `normalized` and `special`."""
        return [name for name, value in self._json.items() if value is True]

    def with_id(self, index: int) -> Self:
        return self._with(id=index)

    def with_text(self, text: str) -> Self:
        return self._with(content=text)

    def taking_space(self) -> Self:
        return self._with(lstrip=True)

    def as_special(self) -> Self:
        return self._with(special=True)


@dataclass(frozen=True)
class Padding:
    id: int
    length: int | None
    """None where texts are padded to the longest of their batch."""


class TokenizerSpec(JsonView):
    """The contents of a `tokenizer.json`, as today's `tokenizers` writes them."""

    @classmethod
    def of(cls, model: Model) -> Self:
        """A model with no steps and no added tokens. `replace` gives it those."""
        steps = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
        return cls({"added_tokens": [], **steps, "model": model.to_json()})

    @classmethod
    def from_backend(cls, backend: Tokenizer) -> Self:
        """Of a loaded tokenizer, with the entries that saving drops because they share an id."""
        contents = json.loads(backend.to_str())
        if len(contents["model"]["vocab"]) != backend.get_vocab_size(with_added_tokens=False):
            vocabulary = backend.get_vocab(with_added_tokens=False)
            contents["model"]["vocab"] = dict(sorted(vocabulary.items()))
        return cls(contents)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Of a file that today's `tokenizers` wrote."""
        return cls(json.loads(file.read_bytes()))

    def backend(self) -> Tokenizer:
        """A `tokenizers.Tokenizer` that neither truncates nor pads, whatever the file says."""
        return Tokenizer.from_str(json.dumps({**self._json, "truncation": None, "padding": None}))

    def exact_backend(self) -> Tokenizer:
        """A `backend` with every bit of a Unigram's scores, which JSON's parser there may round."""
        backend, model = self.backend(), self.model
        if model.kind == "Unigram":
            pieces = [(piece, model.scores[index]) for piece, index in model.entries]
            backend.model = models.Unigram(pieces, model.unknown_id, model.byte_fallback)
        return backend

    def file_text(self) -> str:
        """The text of the file, as the library itself writes it."""
        return Tokenizer.from_str(json.dumps(self._json)).to_str(pretty=True)

    @cached_property
    def model(self) -> Model:
        return Model(self._json["model"])

    @cached_property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return tuple(map(AddedToken, self._json["added_tokens"]))

    @property
    def added_texts(self) -> list[str]:
        return [token.text for token in self.added_tokens]

    @property
    def added_ids(self) -> dict[str, int]:
        return {token.text: token.id for token in self.added_tokens}

    @property
    def normalizers(self) -> tuple[Step, ...]:
        return unchain(self._json["normalizer"], "normalizers")

    @property
    def splits(self) -> tuple[Step, ...]:
        """The steps of the pre-tokenizer."""
        return unchain(self._json["pre_tokenizer"], "pretokenizers")

    @property
    def post_processors(self) -> tuple[Step, ...]:
        return unchain(self._json["post_processor"], "processors")

    @property
    def decoders(self) -> tuple[Step, ...]:
        return unchain(self._json["decoder"], "decoders")

    @property
    def wrapping(self) -> Wrapping:
        return wrapping_of(self.post_processors)

    @property
    def truncation(self) -> int | None:
        """The length at which the file cuts every text, if it was saved with one."""
        saved = self._json.get("truncation")
        return saved["max_length"] if saved else None

    @property
    def padding(self) -> Padding | None:
        if not (saved := self._json.get("padding")):
            return None
        strategy = saved["strategy"]
        return Padding(saved["pad_id"], strategy["Fixed"] if isinstance(strategy, dict) else None)

    @property
    def maps_bytes(self) -> bool:
        """Whether tokens are written in the printable characters that stand for bytes."""
        return has_byte_level(self.normalizers + self.splits)

    def has_pipeline_of(self, other: "TokenizerSpec") -> bool:
        """Whether the two have the same normalizer, split and kind of model."""
        same = all(self._json[k] == other._json[k] for k in ("normalizer", "pre_tokenizer"))
        return same and self.model.kind == other.model.kind

    @cached_property
    def tokens(self) -> Mapping[int, Token]:
        """Every token by id, in order. The ids may have gaps."""
        model, on_bytes = self.model, self.maps_bytes
        prefix, suffix, falls_back = model.prefix, model.suffix, model.byte_fallback
        metaspace = any(step.mentions_metaspace for step in self.normalizers + self.splits)
        # Where the split keeps spaces, a piece that begins a word needs none put before it.
        spaced = bool(prefix) and " " not in model.vocabulary and not (on_bytes or metaspace)

        def piece(spelling: str) -> Token:
            if falls_back and spelling in _FALLBACK_BYTES:
                return Token(spelling, _FALLBACK_BYTES[spelling], "fallback")
            continues = bool(prefix) and spelling.startswith(prefix) and spelling != prefix
            text = spelling.removeprefix(prefix) if continues else spelling
            after = b" " if suffix and text.endswith(suffix) else b""
            text = text.removesuffix(suffix)
            data = to_bytes(text) if on_bytes and is_mapped(text) else text.encode()
            if metaspace:
                data = data.replace(METASPACE.encode(), b" ")
            before = b" " if spaced and not continues else b""
            return Token(spelling, before + data + after, "piece")

        tokens = {index: piece(spelling) for spelling, index in model.entries}
        for added in self.added_tokens:
            kind: Literal["special", "added"] = "special" if added.special else "added"
            tokens[added.id] = Token(added.text, added.text.encode(), kind)
        return dict(sorted(tokens.items()))

    @property
    def ordinary_tokens(self) -> dict[int, Token]:
        """Those that were learned: all but added tokens, fallback bytes and the unknown token."""
        unknown = self.model.unknown_id
        return {i: t for i, t in self.tokens.items() if t.kind == "piece" and i != unknown}

    def replace(
        self,
        *,
        model: Model | None = None,
        added_tokens: Sequence[AddedToken] | None = None,
        normalizers: Sequence[Step] | None = None,
        splits: Sequence[Step] | None = None,
        post_processors: Sequence[Step] | None = None,
        decoders: Sequence[Step] | None = None,
    ) -> Self:
        """A copy with the parts that are given. An empty sequence removes a part."""
        changed: dict[str, object] = {}
        if model is not None:
            changed["model"] = model.to_json()
        if added_tokens is not None:
            changed["added_tokens"] = [token.to_json() for token in added_tokens]
        for part, field, steps in (
            ("normalizer", "normalizers", normalizers),
            ("pre_tokenizer", "pretokenizers", splits),
            ("post_processor", "processors", post_processors),
            ("decoder", "decoders", decoders),
        ):
            if steps is not None:
                changed[part] = chain(steps, field)
        return self._with(**changed)

    def with_pad_token(self, text: str, index: int) -> Self:
        """If the file was saved with padding, make that pad with this token."""
        if not (saved := self._json.get("padding")):
            return self
        return self._with(padding={**saved, "pad_token": text, "pad_id": index})
