"""The one pass over the whole text. It keeps sums, how often each id occurs, and a sample."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from tokenloom.corpus.batches import Batch, buffers_of, check_group_count
from tokenloom.counts.workers import thread_pool
from tokenloom.measure.evaluation.passages import PassageSample
from tokenloom.measure.evaluation.subject import Subject, flat_ids

MOST_GROUPS_WITH_HISTOGRAMS = 256
# An encoding takes some 100 bytes a token, so little text is in flight at once.
_LOAD_BYTES = 256_000

_TRAITS = ("unknown_tokens", "special_tokens", "fallback_tokens", "partial_tokens", "cut_chars")
_TRAITS_OF_MASK = np.arange(2 ** len(_TRAITS))[:, None] >> np.arange(len(_TRAITS)) & 1
# A character is cut exactly when the token that holds its first byte ends before it does.
_ENDS_INSIDE_CHARACTER = re.compile(
    rb"([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)

Sums = Counter[str]


@dataclass(frozen=True)
class _Slice:
    group: str
    texts: list[str]


class TokenCounts:
    """What one tokenizer made of the text."""

    def __init__(self, subject: Subject) -> None:
        self._masks = _trait_masks(subject)
        self.sums: dict[str, Sums] = defaultdict(Counter)
        self.histogram = np.zeros(subject.id_limit, np.int64)
        self.histograms: dict[str, np.ndarray] = {}
        """By group. Empty where there are too many groups to keep one for each."""

    def add(self, group: str, ids: np.ndarray) -> None:
        traits = np.bincount(self._masks[ids], minlength=len(_TRAITS_OF_MASK)) @ _TRAITS_OF_MASK
        self.sums[group].update(dict(zip(_TRAITS, traits.tolist(), strict=True)), tokens=len(ids))
        np.add.at(self.histogram, ids, 1)
        if len(self.sums) > MOST_GROUPS_WITH_HISTOGRAMS:
            self.histograms.clear()
            return
        if group not in self.histograms:
            self.histograms[group] = np.zeros(len(self.histogram), np.int64)
        np.add.at(self.histograms[group], ids, 1)


@dataclass(frozen=True)
class Census:
    text: dict[str, Sums]
    """By group, in order of name."""
    tokens: list[TokenCounts]
    """One for each tokenizer."""
    passages: dict[str, list[str]]


def take_census(subjects: Sequence[Subject], batches: Iterable[Batch], threads: int) -> Census:
    """This thread reads and adds up, while the others encode without the interpreter's lock."""
    text: dict[str, Sums] = defaultdict(Counter)
    tokens, sample = list(map(TokenCounts, subjects)), PassageSample()
    pending: deque[tuple[TokenCounts, Future[list[tuple[str, np.ndarray]]]]] = deque()

    def collect(leaving: int) -> None:
        while len(pending) > leaving:
            counts, encoded = pending.popleft()
            for group, ids in encoded.result():
                counts.add(group, ids)

    with thread_pool(threads + 1) as pool:
        for load in _loads(batches, text):
            for subject, counts in zip(subjects, tokens, strict=True):
                pending.append((counts, pool.submit(_encode, subject, load)))
            for part in load:
                sample.add(part.group, part.texts)
            collect(leaving=2 * threads + 1)
        collect(leaving=0)
    return Census(dict(sorted(text.items())), tokens, sample.passages())


def _loads(batches: Iterable[Batch], sums: dict[str, Sums]) -> Iterator[list[_Slice]]:
    """Even loads out of large batches and small ones. The text's own sums are taken on the way."""
    load: list[_Slice] = []
    size = 0
    for batch in batches:
        data, offsets = buffers_of(batch.texts)
        multibyte = int(np.count_nonzero(data >= 0xC0))
        own = sums[batch.group]
        own.update(documents=len(batch.texts), bytes=len(data), multibyte_chars=multibyte)
        check_group_count(len(sums))
        start = 0
        while start < len(batch.texts):
            full = int(np.searchsorted(offsets, offsets[start] + _LOAD_BYTES - size))
            end = min(full, len(batch.texts))
            texts = batch.texts[start:end].to_pylist()
            own.update(chars=sum(map(len, texts)), words=sum(map(len, map(str.split, texts))))
            load.append(_Slice(batch.group, texts))
            size += offsets[end] - offsets[start]
            start = end
            if size >= _LOAD_BYTES:
                yield load
                load, size = [], 0
    if load:
        yield load


def _encode(subject: Subject, load: list[_Slice]) -> list[tuple[str, np.ndarray]]:
    encodings = subject.encode([text for part in load for text in part.texts])
    edges = pairwise(accumulate((len(part.texts) for part in load), initial=0))
    return [
        (part.group, flat_ids(encodings[start:end]))
        for part, (start, end) in zip(load, edges, strict=True)
    ]


def _trait_masks(subject: Subject) -> np.ndarray:
    """For each id, a bit for each of `_TRAITS`."""
    masks = np.zeros(subject.id_limit, np.uint8)
    for index, token in subject.tokens.items():
        partial = len(token.data.decode(errors="ignore").encode()) < len(token.data)
        if partial or token.kind != "piece" or index == subject.unknown:
            traits = (
                index == subject.unknown,
                token.kind == "special" and index != subject.unknown,
                token.kind == "fallback",
                partial,
                bool(_ENDS_INSIDE_CHARACTER.search(token.data)),
            )
            masks[index] = sum(trait << bit for bit, trait in enumerate(traits))
    return masks
