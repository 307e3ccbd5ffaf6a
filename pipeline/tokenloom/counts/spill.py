"""Tables on disk, sorted into buckets, so that any share of the words can be summed alone."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.counts.table import sum_rows
from tokenloom.counts.word_hash import word_hashes

BUCKETS = 256
_SORTED_ROWS = 200_000
_MAPPED_FILES = 500  # at a time; the kernel limits them


def spill_words(path: Path, tables: Sequence[pa.Table]) -> None:
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    # A piece at a time, so that the sorting stays in the processor's cache.
    pieces, spans = [], []
    for piece in table.to_batches(_SORTED_ROWS):
        buckets = word_hashes(piece["pretoken"], seed=0).astype(np.uint8)
        pieces.append(piece.take(np.argsort(buckets, kind="stable")))
        spans.append([0, *np.cumsum(np.bincount(buckets, minlength=BUCKETS)).tolist()])
    _write(path, pa.Table.from_batches(pieces), spans)


def sum_buckets(paths: Iterable[Path], buckets: range, limit: int, *, native: bool) -> pa.Table:
    """Sum these buckets of every spill, taking in about `limit` bytes between sums."""
    tables: list[pa.Table] = []
    waiting = 0
    for path in paths:
        table, spans = _read(path)
        wanted = [
            piece[starts[buckets.start] : starts[buckets.stop]]
            for piece, starts in zip(table.to_batches(), spans, strict=True)
        ]
        tables.append(pa.Table.from_batches(wanted))
        waiting += tables[-1].nbytes
        if waiting > limit or len(tables) > _MAPPED_FILES:
            tables, waiting = [sum_rows(tables, native=native)], 0
    return sum_rows(tables, native=native)


def spill_samples(path: Path, samples: Mapping[str, pa.Table]) -> None:
    ends = np.cumsum([len(table) for table in samples.values()]).tolist()
    spans = {
        group: (end - len(table), len(table))
        for (group, table), end in zip(samples.items(), ends, strict=True)
    }
    _write(path, pa.concat_tables(samples.values()), spans)


def read_sample(path: Path, group: str) -> pa.Table:
    table, spans = _read(path)
    return table.slice(*spans[group])


def _write(path: Path, table: pa.Table, index: object) -> None:
    table = table.replace_schema_metadata({"index": json.dumps(index)})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _read(path: Path) -> tuple[pa.Table, Any]:
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    return table.replace_schema_metadata(), json.loads(table.schema.metadata[b"index"])
