"""Parquet and Arrow files, a record batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.faults import Broken, first_line
from tokenloom.corpus.files import File, Part
from tokenloom.corpus.limits import BATCH_BYTES, MB, SAMPLE_ROWS
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.streams import Progress, StoredFile
from tokenloom.corpus.tables import top_level_columns

_FIRST_ROWS = 8
_MOST_ROWS = 4096
_SAMPLE_BYTES = MB
_REMOTE_BUFFER_BYTES = 8 * MB


def read_columnar(part: Part, rules: Rules | None, progress: Progress) -> Iterator[pa.RecordBatch]:
    """The columns that `rules` need; without rules, a sample of all that may hold text."""
    with _opened(part.file, progress) as stored:
        if part.file.format == "parquet":
            at_once = _REMOTE_BUFFER_BYTES if part.file.remote and rules else MB
            yield from _parquet_batches(_parquet(stored, at_once), part.span, rules)
        else:
            yield from _arrow_batches(stored)


def parquet_metadata(file: File) -> pq.FileMetaData:
    with _opened(file, lambda _: None) as stored:
        return _parquet(stored).metadata


def column_bytes(row_group: pq.RowGroupMetaData, columns: list[str]) -> int:
    """The uncompressed size of these top-level columns."""
    chunks = map(row_group.column, range(row_group.num_columns))
    prefixes = tuple(f"{column}." for column in columns)
    return sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if f"{chunk.path_in_schema}.".startswith(prefixes)
    )


@contextmanager
def _opened(file: File, progress: Progress) -> Iterator[StoredFile]:
    kind = file.format.capitalize()
    if file.compression:
        raise Broken(f"{kind} can't be read inside {file.compression}", "Decompress it")
    with StoredFile(file, progress, seekable=True) as stored:
        try:
            yield stored
        except (pa.ArrowException, OSError) as error:
            cause = f"it is cut off, damaged or not {kind} ({first_line(error)})"
            raise Broken(cause, "Fetch it again, check corpus.format") from None


def _parquet(stored: StoredFile, buffer_size: int = MB) -> pq.ParquetFile:
    # Without a buffer size, a row group's whole column is read at once.
    return pq.ParquetFile(
        stored, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True
    )


def _parquet_batches(
    parquet: pq.ParquetFile, span: range | None, rules: Rules | None
) -> Iterator[pa.RecordBatch]:
    names = parquet.schema_arrow.names
    columns = names if rules is None else top_level_columns(names, rules)
    for index in range(parquet.num_row_groups) if span is None else span:
        row_group = parquet.metadata.row_group(index)
        row_bytes = column_bytes(row_group, columns) // max(row_group.num_rows, 1) + 1
        if rules is None:
            rows = max(1, min(SAMPLE_ROWS, _SAMPLE_BYTES // row_bytes))
        else:
            rows = max(1, min(_FIRST_ROWS, BATCH_BYTES // row_bytes))
        for batch in parquet.iter_batches(rows, [index], columns, use_threads=False):
            yield batch
            # The footer understates repeated texts, so go by what the last batch weighed too.
            heaviest = max(row_bytes, batch.nbytes // max(batch.num_rows, 1))
            rows = max(1, min(8 * rows, _MOST_ROWS, BATCH_BYTES // heaviest))
            parquet.reader.set_batch_size(rows)


def _arrow_batches(stored: Any) -> Iterator[pa.RecordBatch]:
    has_footer = stored.read(6) == b"ARROW1"
    stored.seek(0)
    if has_footer:
        reader = pa.ipc.open_file(stored)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(stored)
