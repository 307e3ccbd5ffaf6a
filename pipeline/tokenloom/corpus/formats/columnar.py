"""Parquet and Arrow files, a record batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.batches import BATCH_BYTES, PART_BYTES, SAMPLE_ROWS
from tokenloom.corpus.columns import DEFAULT_COLUMN
from tokenloom.corpus.faults import BrokenInput, FaultHandler, redacted_reason
from tokenloom.corpus.files import File, FileSlice, OnRead, StoredFile
from tokenloom.corpus.ranges import RangedFile
from tokenloom.corpus.rows import note_passed_text, top_level_columns
from tokenloom.corpus.rules import Rules
from tokenloom.runtime.budget import MB

_FIRST_ROWS = 8
_MOST_ROWS = 4096
_SAMPLE_BYTES = MB
_REQUEST_BYTES = 32 * MB


def read_parquet(
    part: FileSlice, rules: Rules | None, faults: FaultHandler, on_read: OnRead
) -> Iterator[pa.RecordBatch]:
    """The columns that `rules` need; without rules, a sample of all that may hold text."""
    # Reading ahead would download the columns that aren't wanted.
    with _opened(part.file, on_read, read_ahead=False) as stored:
        ranged = RangedFile(stored) if part.file.remote else None
        parquet = _parquet(ranged or stored)
        names = parquet.schema_arrow.names
        columns = names if rules is None else top_level_columns(names, rules)
        if rules and rules.guessed and DEFAULT_COLUMN in names:
            note_passed_text(rules, faults.tally)
        if ranged:
            _expect(ranged, parquet.metadata, columns, rules)
        yield from _parquet_batches(parquet, part.span, columns, rules)


def _expect(
    ranged: RangedFile, metadata: pq.FileMetaData, columns: list[str], rules: Rules | None
) -> None:
    """Tell the file where these columns lie. A sample needs only the first row group's."""
    count = metadata.num_row_groups if rules else min(metadata.num_row_groups, 1)
    groups = [[*map(_place, _chunks(metadata.row_group(at), columns))] for at in range(count)]
    most = _REQUEST_BYTES // 4 if rules and rules.memory else _REQUEST_BYTES
    if rules is None:
        most = _SAMPLE_BYTES
    elif rules.max_bytes:
        most = min(most, rules.max_bytes // 4)
    # The columns of a row group that is larger than a request are read side by side.
    streams = max((len(group) for group in groups if sum(map(len, group)) > most), default=1)
    ranged.expect(chain.from_iterable(groups), most=most, streams=streams)


def _place(chunk: pq.ColumnChunkMetaData) -> range:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


def read_arrow(
    part: FileSlice, rules: Rules | None, faults: FaultHandler, on_read: OnRead
) -> Iterator[pa.RecordBatch]:
    """The batches of an Arrow file or stream."""
    with _opened(part.file, on_read, read_ahead=True) as stored:
        has_footer = stored.read(6) == b"ARROW1"
        stored.seek(0)
        if has_footer:
            reader = pa.ipc.open_file(stored)
            yield from map(reader.get_batch, range(reader.num_record_batches))
        else:
            yield from pa.ipc.open_stream(stored)


def divide_parquet(file: File, size: int, rules: Rules) -> list[FileSlice]:
    """Divide a file between row groups, by the size of the columns that are read."""
    metadata = _parquet_metadata(file)
    columns = top_level_columns(metadata.schema.to_arrow_schema().names, rules)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    before = [0, *accumulate(_column_bytes(row_group, columns) for row_group in row_groups)]
    total = before[-1]
    edges = [0]
    for index in range(1, metadata.num_row_groups):
        if before[index] - before[edges[-1]] >= PART_BYTES <= 2 * (total - before[index]):
            edges.append(index)
    if len(edges) == 1:
        return [FileSlice(file, size, total)]
    return [
        FileSlice(
            file,
            size * before[end] // total - size * before[at] // total,
            before[end] - before[at],
            range(at, end),
            "row groups",
            partial(_rows_before, file, at),
        )
        for at, end in pairwise([*edges, metadata.num_row_groups])
    ]


def _parquet_metadata(file: File) -> pq.FileMetaData:
    with _opened(file, lambda _: None, read_ahead=False) as stored:
        return _parquet(stored).metadata


def _column_bytes(row_group: pq.RowGroupMetaData, columns: list[str]) -> int:
    """The uncompressed size of these top-level columns."""
    return sum(chunk.total_uncompressed_size for chunk in _chunks(row_group, columns))


def _chunks(row_group: pq.RowGroupMetaData, columns: list[str]) -> list[pq.ColumnChunkMetaData]:
    chunks = map(row_group.column, range(row_group.num_columns))
    prefixes = tuple(f"{column}." for column in columns)
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


@contextmanager
def _opened(file: File, on_read: OnRead, *, read_ahead: bool) -> Iterator[StoredFile]:
    kind = file.format.name.capitalize()
    if file.compression:
        raise BrokenInput(f"{kind} can't be read inside {file.compression}", "Decompress it")
    with StoredFile(file, on_read, seekable=True, read_ahead=read_ahead) as stored:
        try:
            yield stored
        except (pa.ArrowException, OSError) as error:
            cause = f"it is cut off, damaged or not {kind} ({redacted_reason(error)})"
            raise BrokenInput(cause, "Fetch it again, check corpus.format") from None


def _parquet(stored: StoredFile | RangedFile) -> pq.ParquetFile:
    # Without a buffer size, a row group's whole column is read at once.
    return pq.ParquetFile(stored, buffer_size=MB, pre_buffer=False, page_checksum_verification=True)


def _parquet_batches(
    parquet: pq.ParquetFile, span: range | None, columns: list[str], rules: Rules | None
) -> Iterator[pa.RecordBatch]:
    for index in range(parquet.num_row_groups) if span is None else span:
        row_group = parquet.metadata.row_group(index)
        row_bytes = _column_bytes(row_group, columns) // max(row_group.num_rows, 1) + 1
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


def _rows_before(file: File, row_group: int) -> int:
    metadata = _parquet_metadata(file)
    return sum(metadata.row_group(index).num_rows for index in range(row_group))
