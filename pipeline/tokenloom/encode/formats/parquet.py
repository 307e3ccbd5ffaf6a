"""Parquet with a column `input_ids`, and for conversations `assistant_masks` and `labels`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.encode.formats.raw import RawShard

_GROUP_TOKENS = 1 << 20
_IGNORED_LABEL = -100


def write_parquet(shard: RawShard) -> None:
    edges, dtype = np.append(0, shard.row_ends()), shard.layout.dtype
    types = {"input_ids": pa.int32()}  # Parquet stores nothing narrower, and torch takes it
    if shard.layout.masked:
        types |= {"assistant_masks": pa.int8(), "labels": pa.int32()}
    schema = pa.schema({name: pa.list_(kind) for name, kind in types.items()})
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(shard.file(".parquet"), schema, **options) as writer:
        row = 0
        while row < len(edges) - 1:
            rows = edges[row : edges.searchsorted(edges[row] + _GROUP_TOKENS) + 1]
            start, size = rows[0], rows[-1] - rows[0]
            ids = np.fromfile(shard.ids_file, dtype, size, offset=start * dtype.itemsize)
            columns: list[np.ndarray] = [ids.astype(np.int32)]
            if shard.layout.masked:
                mask = np.fromfile(shard.mask_file, np.int8, size, offset=start)
                columns += mask, np.where(mask, columns[0], np.int32(_IGNORED_LABEL))
            lists = [_lists(values, rows - start) for values in columns]
            writer.write_batch(pa.RecordBatch.from_arrays(lists, schema=schema), len(rows))
            row += len(rows) - 1


def read_parquet(file: Path, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """These ids, and their mask, which is empty if the file has none."""
    parts: dict[str, list[np.ndarray]] = {"input_ids": [], "assistant_masks": [np.empty(0)]}
    at = 0
    with pq.ParquetFile(file) as parquet:
        for group in range(parquet.num_row_groups):
            size = parquet.metadata.row_group(group).column(0).num_values
            if at < stop and start < at + size:
                table = parquet.read_row_group(group, list(parts))
                for name in table.column_names:
                    values = np.asarray(table[name].combine_chunks().flatten())
                    parts[name].append(values[max(start - at, 0) : stop - at])
            at += size
    return np.concatenate(parts["input_ids"]), np.concatenate(parts["assistant_masks"])


def _lists(values: np.ndarray, offsets: np.ndarray) -> pa.ListArray:
    """`pa.array` would import pandas."""
    flat, starts = (
        pa.Array.from_buffers(
            pa.from_numpy_dtype(each.dtype), len(each), [None, pa.py_buffer(each)]
        )
        for each in (values, offsets.astype(np.int32))
    )
    return pa.ListArray.from_arrays(starts, flat)
