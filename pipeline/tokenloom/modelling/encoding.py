"""Turn text into a model's inputs, and pair up the tokens that two tokenizers give one text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenloom.encode.encoder import choose_encoder
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.renumbering import referenced_ids, with_every_id, with_only
from tokenloom.tokenizer.spec import TokenizerSpec

Span = tuple[int, int]


@dataclass(frozen=True)
class Reader:
    """A model, and the tokenizer that it reads text with."""

    name: str
    """The model's folder or Hub id."""
    tokenizer: LoadedTokenizer
    without: frozenset[int] = frozenset()
    """Ids to do without: text is cut as if the tokenizer lacked them, and none is predicted."""

    def spec(self) -> tuple[TokenizerSpec, list[int]]:
        """The tokenizer that cuts its text, and the model's id for each id, if they differ."""
        spec = self.tokenizer.spec
        specials = {token.id for token in spec.added_tokens if token.special}
        if not (gone := self.without - {*specials, *referenced_ids(spec), spec.model.unknown_id}):
            return spec, []
        spec = with_every_id(spec)
        rows = [index for index in range(spec.model.size) if index not in gone]
        added = [token for token in spec.added_tokens if token.id not in gone]
        return with_only(spec.replace(added_tokens=added), rows), rows


@dataclass(frozen=True)
class Encoded:
    """One input, with the special tokens that the tokenizer puts around it."""

    ids: list[int]
    type_ids: list[int]
    spans: list[Span | None]
    """The characters of each token. None for one that was put around the text."""

    def bare(self) -> "Encoded":
        """Without the tokens around the text."""
        inner = [place for place, span in enumerate(self.spans) if span]
        ids, spans = [self.ids[at] for at in inner], [self.spans[at] for at in inner]
        return Encoded(ids, [0] * len(ids), spans)


class DocumentEncoder:
    """Gives a reader's ids. A special token's text is only text, as it is in a document."""

    def __init__(self, reader: Reader) -> None:
        tokenizer, self.without = reader.tokenizer, sorted(reader.without)
        spec, self._rows = reader.spec()
        self._spec = spec.replace(model=spec.model.without_dropout())
        self._backend = self._spec.backend()
        self._backend.encode_special_tokens = True
        self.uses_type_ids = "token_type_ids" in tokenizer.input_names
        self.gap = self.id_of("<extra_id_0>") or self.id_of(tokenizer.roles.get("mask_token"))
        """What stands for missing text, as T5 and BART were trained to fill it in."""
        roles = dict.fromkeys(tokenizer.roles.get(role) for role in ("eos_token", "bos_token"))
        self.between: list[int] = [each for each in map(self.id_of, roles) if each is not None]
        """What separates two documents."""
        self.start: int = (self.between or self(["\n"])[0] or [0])[-1]
        """What precedes a text. Many models go astray without their usual first token."""

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with nothing around them."""
        encoded = self._backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [self._ids(each.ids) for each in encoded]

    def many(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The same for much text, which the native encoder takes where it can."""
        plain = [token for token in self._spec.added_tokens if not token.special]
        array = pa.array(texts, pa.large_string())
        spec = with_every_id(self._spec).replace(added_tokens=plain)
        encoded = choose_encoder(spec, "the tokenizer", "auto", array.nbytes)[0].encode(array)
        ids = np.take(self._rows, encoded.ids) if self._rows else encoded.ids
        return np.split(ids.astype(np.int32), encoded.ends)[:-1]

    def inputs(self, texts: Sequence[str | tuple[str, str]], limit: int) -> list[Encoded]:
        """Each text or pair as the model takes it, cut to `limit` tokens."""
        self._backend.enable_truncation(limit)
        encoded = [
            self._backend.encode(*text) if isinstance(text, tuple) else self._backend.encode(text)
            for text in texts
        ]
        self._backend.no_truncation()
        return [
            Encoded(
                self._ids(each.ids),
                each.type_ids,
                [
                    None if around else span
                    for span, around in zip(each.offsets, each.special_tokens_mask, strict=True)
                ],
            )
            for each in encoded
        ]

    def spellings(self, texts: Sequence[str]) -> list[list[str | None]]:
        """The tokens of each text by name, which renumbering doesn't change."""
        encoded = self._backend.encode_batch_fast(list(texts))
        return [[*map(self._backend.id_to_token, each.ids)] for each in encoded]

    def unknown_bytes(self, texts: Sequence[str]) -> np.ndarray:
        """How much of each text becomes the unknown token."""
        unknown, sizes = self._spec.model.unknown_id, []
        encoded = self._backend.encode_batch(list(texts), add_special_tokens=False)
        for text, each in zip(texts, encoded, strict=True):
            spans = (at for i, at in zip(each.ids, each.offsets, strict=True) if i == unknown)
            sizes.append(sum(len(text[begin:end].encode()) for begin, end in spans))
        return np.array(sizes)

    def token_bytes(self) -> set[bytes]:
        """Of the tokens that are not special."""
        specials = {token.id for token in self._spec.added_tokens if token.special}
        return {token.data for index, token in self._spec.tokens.items() if index not in specials}

    def id_of(self, token: str | None) -> int | None:
        index = self._backend.token_to_id(token) if token else None
        return None if index is None else self._ids([index])[0]

    def start_like(self, other: "DocumentEncoder") -> None:
        """Begin texts with the token that `other` does, if there is such a token here."""
        spelling = other._backend.id_to_token(
            other._rows.index(other.start) if other._rows else other.start
        )
        if (same := self.id_of(spelling)) is not None:
            self.start = same

    def _ids(self, ids: list[int]) -> list[int]:
        return [self._rows[index] for index in ids] if self._rows else ids


def aligned(old: Encoded, new: Encoded) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of places, one in each encoding, that cover the same characters."""
    olds, news = (
        {place: span[1] for place, span in enumerate(each.spans) if span} for each in (old, new)
    )
    shared = sorted({*olds.values()} & {*news.values()})
    for begin, end in zip([-1, *shared], shared, strict=False):
        before, after = (
            [at for at, e in ends.items() if begin < e <= end] for ends in (olds, news)
        )
        if len(before) == len(after):  # such as the bytes of one character
            yield from (([one], [other]) for one, other in zip(before, after, strict=True))
        else:
            yield before, after
    around = [[at for at, span in enumerate(each.spans) if not span] for each in (old, new)]
    if len(around[0]) == len(around[1]):
        yield from (([one], [other]) for one, other in zip(*around, strict=True))
