"""Tables on disk, sorted into buckets, so that any share of the words can be summed alone."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.counts.samples import hashes_of
from tokenloom.counts.table import buffers_of, sum_rows

BUCKETS = 256
_SCRAMBLED = hashes_of(pa.array([bytes([b]) for b in range(256)], pa.large_binary())).astype("u1")
_MAPPED_FILES = 500  # at a time; the kernel limits them


def spill_words(path: Path, tables: Sequence[pa.Table]) -> None:
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    data, offsets = buffers_of(table["pretoken"].chunk(0))
    buckets = np.add.reduceat(_SCRAMBLED[data], offsets[:-1], dtype=np.uint8)
    ends = np.cumsum(np.bincount(buckets, minlength=BUCKETS))
    _write(path, table.take(np.argsort(buckets, kind="stable")), [0, *ends.tolist()])


def sum_buckets(paths: Iterable[Path], buckets: range, limit: int, *, native: bool) -> pa.Table:
    """Sum these buckets of every spill, taking in about `limit` bytes between sums."""
    tables: list[pa.Table] = []
    waiting = 0
    for path in paths:
        table, starts = _read(path)
        first, last = starts[buckets.start], starts[buckets.stop]
        tables.append(table.slice(first, last - first))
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
