"""Choose a counter of pre-tokens: the native one, or the generic one that serves any pipeline."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, Tokenizer
from tokenizers.trainers import WordLevelTrainer

from tokenloom.corpus.batches import Batch, take_rows, text_array
from tokenloom.counts.table import Occurrences, cut_long, make_table, sum_rows
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.pipeline import TextPipeline


class WordCounter(Protocol):
    """Counts the pre-tokens of batches of documents."""

    def add(self, texts: pa.Array) -> None: ...

    @property
    def nbytes(self) -> int: ...

    def drain(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct pre-tokens and their counts. The counter is then empty."""

    def occurrences(self, texts: pa.Array) -> Iterator[Occurrences]: ...


class BatchCounter(Protocol):
    """Counts one group's batches into a table."""

    def add(self, batch: Batch) -> None: ...

    @property
    def nbytes(self) -> int: ...

    def drain(self, group: str) -> tuple[pa.Table, int]:
        """The table, and how many over-long pre-tokens were cut. The counter is then empty."""


@dataclass(frozen=True)
class Counting:
    """What to count: the pre-tokens of a pipeline, once the `cut` strings are out of the text."""

    pipeline: TextPipeline
    cut: tuple[str, ...]
    native: bool
    max_repeats: int | None = None
    """The most that one document adds to a word's count."""
    kept_documents: int = 0
    """How many of its documents each word names."""

    def prepare(self) -> None:
        """Build or load the native counter's tables and kernels, so that workers needn't each."""
        counter = self.batch_counter()
        counter.add(Batch("", text_array([b"a"])))
        counter.drain("")

    def batch_counter(self) -> BatchCounter:
        if not (self.max_repeats or self.kept_documents):
            return WeightedCounter(self)
        from tokenloom.counts.by_document import DocumentCounter

        return DocumentCounter(self.counter().occurrences, self.max_repeats, self.kept_documents)

    def counter(self) -> WordCounter:
        if self.native:
            from tokenloom.counts.native import NativeCounter

            return NativeCounter(self.pipeline, self.cut)
        return GenericCounter(self.pipeline, self.cut)


class WeightedCounter:
    """Counts texts that each stand for many copies, in one pass for each bit of those numbers."""

    def __init__(self, counting: Counting) -> None:
        self._counter = counting.counter()
        self._weighted: list[pa.Table] = []

    @property
    def nbytes(self) -> int:
        return self._counter.nbytes + sum(table.nbytes for table in self._weighted)

    def add(self, batch: Batch) -> None:
        texts, copies = batch.texts, batch.copies
        if copies is None:
            self._counter.add(texts)
            return
        tables = [make_table("", *self._counter.drain())]
        for bit in range(int(copies.max()).bit_length()):
            if len(rows := np.flatnonzero(copies >> bit & 1)):
                self._counter.add(take_rows(texts, rows))
                words, counts = self._counter.drain()
                tables.append(make_table("", words, counts << bit))
        self._weighted.append(sum_rows(tables))

    def drain(self, group: str) -> tuple[pa.Table, int]:
        table = make_table("", *self._counter.drain())
        if self._weighted:
            table, self._weighted = sum_rows([table, *self._weighted]), []
        return cut_long(group, table)


def why_not_native(pipeline: TextPipeline) -> str | None:
    """What keeps the native counter from running this pipeline, if anything does."""
    from tokenloom.scan.pattern import NotNative

    try:
        Counting(pipeline, (), native=True).counter()
    except NotNative as reason:
        return str(reason)
    return None


class GenericCounter:
    """Counts with a `WordLevelTrainer` of `tokenizers`, whose pickled state holds the counts."""

    def __init__(self, pipeline: TextPipeline, cut: tuple[str, ...]) -> None:
        self._pipeline, self._cut = pipeline, cut
        self._tables: list[pa.Table] = []
        self._summed_bytes = self.nbytes = 0

    def _splitter(self) -> Tokenizer:
        splitter = self._pipeline.splitter()
        splitter.add_special_tokens([AddedToken(text, normalized=False) for text in self._cut])
        return splitter

    def _count(self, splitter: Tokenizer, texts: list[str]) -> tuple[pa.Array, np.ndarray]:
        trainer = WordLevelTrainer(vocab_size=1, show_progress=False)
        splitter.train_from_iterator(texts, trainer)
        counted = json.loads(trainer.__getstate__())["WordLevelTrainer"]["words"]
        for text in (*self._cut, ""):
            counted.pop(text, None)
        words = map(to_bytes, counted) if self._pipeline.maps_bytes else counted
        counts = np.fromiter(counted.values(), np.int64, len(counted))
        return pa.array(list(words), pa.large_binary()), counts

    def occurrences(self, texts: pa.Array) -> Iterator[Occurrences]:
        splitter = self._splitter()
        words, counts = zip(*(self._count(splitter, [t]) for t in texts.to_pylist()), strict=True)
        owners = np.repeat(np.arange(len(texts)), list(map(len, words)))
        yield pa.concat_arrays(words), owners, np.concatenate(counts)

    def add(self, texts: pa.Array) -> None:
        self._tables.append(make_table("", *self._count(self._splitter(), texts.to_pylist())))
        self.nbytes += self._tables[-1].nbytes
        if self.nbytes > 2 * self._summed_bytes + 8_000_000:
            self._tables = [sum_rows(self._tables)]
            self._summed_bytes = self.nbytes = self._tables[0].nbytes

    def drain(self) -> tuple[pa.Array, np.ndarray]:
        table, self._tables = sum_rows(self._tables), []
        self._summed_bytes = self.nbytes = 0
        return table["pretoken"].combine_chunks(), table["count"].to_numpy()
