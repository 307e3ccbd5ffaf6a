"""Counting that tells documents apart: to cap what each adds, and to note which hold each word.

A document is known by the hash of its text, so its copies are one document. A word keeps the
highest few hashes, which add up as counts do. Held-out documents have the lowest, so they never
displace one that training sees.

This imports Numba.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import Batch
from tokenloom.counts.native import fold_documents
from tokenloom.counts.samples import hashes_of
from tokenloom.counts.table import DOCUMENTS, Occurrences, cut_long, make_table, sum_rows

_SUMMED_FROM_BYTES = 8_000_000


class DocumentCounter:
    def __init__(
        self,
        occurrences: Callable[[pa.Array], Iterable[Occurrences]],
        max_repeats: int | None,
        kept_documents: int,
    ) -> None:
        self._occurrences, self._max_repeats = occurrences, max_repeats
        self._kept = kept_documents
        self._tables: list[pa.Table] = []
        self._summed_bytes = self.nbytes = 0

    def add(self, batch: Batch) -> None:
        hashes = hashes_of(batch.texts)
        if batch.origins is not None:
            hashes = np.where(batch.origins > 0, batch.origins, hashes)
        for words, owners, counts in self._occurrences(batch.texts):
            counts = np.minimum(counts, self._max_repeats) if self._max_repeats else counts
            table = make_table(
                "", words, counts if batch.copies is None else counts * batch.copies[owners]
            )
            if self._kept:
                documents = pa.LargeListArray.from_arrays(np.arange(len(words) + 1), hashes[owners])
                table = table.append_column(DOCUMENTS, documents)
            self._tables.append(self._sum([table]))
            self.nbytes += self._tables[-1].nbytes
            if self.nbytes > 2 * self._summed_bytes + _SUMMED_FROM_BYTES:
                self._tables = [self._sum(self._tables)]
                self._summed_bytes = self.nbytes = self._tables[0].nbytes

    def drain(self, group: str) -> tuple[pa.Table, int]:
        table, self._tables = self._sum(self._tables), []
        self._summed_bytes = self.nbytes = 0
        return cut_long(group, table)

    def _sum(self, tables: list[pa.Table]) -> pa.Table:
        return sum_rows(tables, native=True, kept_documents=self._kept)


def documents_of(
    encoded: Iterable[tuple[slice, np.ndarray, np.ndarray]], lists: pa.Array, ids: int, most: int
) -> list[set[int]]:
    """For each of `ids` tokens, up to `most` documents that have it.

    `encoded` gives some words at a time: their rows in `lists`, their ids and how many each has.
    """
    found = None
    for rows, tokens, lengths in encoded:
        found = with_documents(found, lists[rows], tokens, lengths, ids, most)
    return list(map(set, [()] * ids if found is None else found.to_pylist()))


def with_documents(
    found: pa.Array | None,
    lists: pa.Array,
    tokens: np.ndarray,
    lengths: np.ndarray,
    ids: int,
    most: int,
) -> pa.Array:
    """Add the documents of some words to those that were `found` for each token, if any were."""
    if found is None:
        found = pa.LargeListArray.from_arrays(np.zeros(ids + 1, np.int64), np.empty(0, np.uint64))
    wanted = np.diff(found.offsets)[tokens] < most
    owners = np.repeat(np.arange(len(lengths)), lengths)[wanted]
    together = pa.concat_arrays([found, lists.take(owners)])
    return fold_documents(together, np.append(np.arange(ids), tokens[wanted]), ids, most)
