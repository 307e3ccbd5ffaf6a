"""Choose a counter of pre-tokens: the native one, or the generic one that serves any pipeline."""

import json
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken
from tokenizers.trainers import WordLevelTrainer

from tokenloom.corpus.batches import take_rows, text_array
from tokenloom.counts.table import make_table, sum_rows
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.pipeline import TextPipeline


class WordCounter(Protocol):
    """Counts the pre-tokens of batches of documents."""

    def add(self, texts: pa.Array) -> None: ...

    @property
    def nbytes(self) -> int: ...

    def drain(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct pre-tokens and their counts. The counter is then empty."""


@dataclass(frozen=True)
class Counting:
    """What to count: the pre-tokens of a pipeline, once the `cut` strings are out of the text."""

    pipeline: TextPipeline
    cut: tuple[str, ...]
    native: bool

    def prepare(self) -> None:
        """Build or load the native counter's tables and kernels, so that workers needn't each."""
        counter = self.counter()
        counter.add(text_array([b"a"]))
        counter.drain()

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

    def add(self, texts: pa.Array, copies: np.ndarray | None = None) -> None:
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

    def drain(self) -> tuple[pa.Array, np.ndarray]:
        if not self._weighted:
            return self._counter.drain()
        table = sum_rows([make_table("", *self._counter.drain()), *self._weighted])
        self._weighted = []
        return table["pretoken"].combine_chunks(), table["count"].to_numpy()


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

    def add(self, texts: pa.Array) -> None:
        splitter = self._pipeline.splitter()
        splitter.add_special_tokens([AddedToken(text, normalized=False) for text in self._cut])
        trainer = WordLevelTrainer(vocab_size=1, show_progress=False)
        splitter.train_from_iterator(texts.to_pylist(), trainer)
        counted = json.loads(trainer.__getstate__())["WordLevelTrainer"]["words"]
        for text in (*self._cut, ""):
            counted.pop(text, None)
        words = map(to_bytes, counted) if self._pipeline.maps_bytes else counted
        counts = np.fromiter(counted.values(), np.int64, len(counted))
        self._tables.append(make_table("", pa.array(list(words), pa.large_binary()), counts))
        self.nbytes += self._tables[-1].nbytes
        if self.nbytes > 2 * self._summed_bytes + 8_000_000:
            self._tables = [sum_rows(self._tables)]
            self._summed_bytes = self.nbytes = self._tables[0].nbytes

    def drain(self) -> tuple[pa.Array, np.ndarray]:
        table, self._tables = sum_rows(self._tables), []
        self._summed_bytes = self.nbytes = 0
        return table["pretoken"].combine_chunks(), table["count"].to_numpy()
