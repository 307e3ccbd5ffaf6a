"""Spills: tables on disk, sorted into buckets, so that any bucket can be summed alone.

Spills are read, not mapped: the kernel maps far more than is touched, and that counts as memory.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.counts.table import sum_rows, word_hashes

BUCKETS = 256
_SORTED_ROWS = 100_000  # at a time, which stays in the processor's cache
_WORDS_A_BATCH, _DOCUMENTS_A_BATCH = 4096, 32


def spill_words(path: Path, tables: Sequence[pa.Table]) -> None:
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    pieces, edges = [], []
    for piece in table.to_batches(_SORTED_ROWS):
        buckets = word_hashes(piece["pretoken"], seed=0).astype(np.uint8)
        pieces.append(piece.take(np.argsort(buckets, kind="stable")))
        edges.append([0, *np.cumsum(np.bincount(buckets, minlength=BUCKETS)).tolist()])
    del table
    if len(pieces) > 1:
        pieces = [
            piece[starts[bucket] : starts[bucket + 1]]
            for bucket in range(BUCKETS)
            for piece, starts in zip(pieces, edges, strict=True)
        ]
    _write(path, pa.Table.from_batches(pieces), _WORDS_A_BATCH, np.sum(edges, axis=0).tolist())


def sum_buckets(paths: Iterable[Path], buckets: range, limit: int, *, native: bool) -> pa.Table:
    """Sum these buckets of every spill, taking in about `limit` bytes between sums."""
    tables: list[pa.Table] = []
    waiting = 0
    for path in paths:
        tables.append(_read(path, lambda starts: (starts[buckets.start], starts[buckets.stop])))
        waiting += tables[-1].get_total_buffer_size()
        if waiting > limit:
            tables, waiting = [sum_rows(tables, native=native)], 0
    return sum_rows(tables, native=native)


def spill_samples(path: Path, samples: Mapping[str, pa.Table]) -> None:
    edges = accumulate(map(len, samples.values()), initial=0)
    spans = dict(zip(samples, pairwise(edges), strict=True))
    _write(path, pa.concat_tables(samples.values()), _DOCUMENTS_A_BATCH, spans)


def read_sample(path: Path, group: str) -> pa.Table:
    return _read(path, lambda spans: spans[group])


def _write(path: Path, table: pa.Table, rows_a_batch: int, index: object) -> None:
    schema = table.schema.with_metadata({"index": json.dumps([rows_a_batch, index])})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for first in range(0, len(table), rows_a_batch):
            writer.write_batch(pa.concat_batches(table.slice(first, rows_a_batch).to_batches()))


def _read(path: Path, rows_in: Callable[[Any], Sequence[int]]) -> pa.Table:
    """The rows from one to before another, which `rows_in` looks up in the file's index."""
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        rows_a_batch, index = json.loads(reader.schema.metadata[b"index"])
        first, last = rows_in(index)
        batches = map(reader.get_batch, range(first // rows_a_batch, -(-last // rows_a_batch)))
        table = pa.Table.from_batches(batches, reader.schema.remove_metadata())
    return table.slice(first % rows_a_batch, last - first)
