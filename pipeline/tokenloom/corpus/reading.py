"""Read one file, or a part of it, with the reader for its format."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import islice
from typing import Any

from tokenloom.corpus.batches import Documents, Pieces
from tokenloom.corpus.faults import Broken, Faults
from tokenloom.corpus.files import COLUMNAR_FORMATS, File, Part
from tokenloom.corpus.formats.columnar import parquet_metadata, read_columnar
from tokenloom.corpus.formats.delimited import read_delimited
from tokenloom.corpus.formats.json_lines import (
    count_lines_before,
    lines_starting_in,
    read_json_lines,
)
from tokenloom.corpus.formats.json_values import read_json
from tokenloom.corpus.formats.text import read_text
from tokenloom.corpus.limits import BATCH_BYTES, SAMPLE_ROWS
from tokenloom.corpus.rows import documents_in_rows
from tokenloom.corpus.rules import BY_FILE, Rules
from tokenloom.corpus.streams import Progress, as_stream, utf8_blocks
from tokenloom.corpus.tables import documents_in_tables, sample_of
from tokenloom.corpus.tally import Tally


def group_of(file: File, rules: Rules) -> str:
    return file.stem if rules.group_by == BY_FILE else rules.group


def read_part(part: Part, rules: Rules, tally: Tally) -> Iterator[Documents | Pieces]:
    file, group = part.file, group_of(part.file, rules)
    faults = Faults(file.name, rules.skip, tally, by_row=file.format in COLUMNAR_FORMATS)
    if part.span is not None and part.span.start:
        count = _rows_before if faults.by_row else count_lines_before
        faults.lines_before = cache(partial(count, file, part.span.start))
    else:
        tally.files += 1
    end = None if part.size is None else tally.stored_bytes + part.size

    def progress(size: int) -> None:
        total = tally.stored_bytes + size
        tally.stored_bytes = total if end is None else min(total, end)

    try:
        if file.format == "text":
            with utf8_blocks(file, rules.encoding, progress) as blocks:
                yield from read_text(blocks, file, rules, group, faults)
        elif faults.by_row:
            batches = read_columnar(part, rules, progress)
            yield from documents_in_tables(batches, rules, group, faults)
        else:
            yield from documents_in_rows(_rows(part, rules, faults, progress), rules, group, faults)
    except Broken as fault:
        faults.report(fault)
    progress(part.size or 0)


def sample_file(file: File, rules: Rules) -> list[Any]:
    """The first rows of a file of records. A fault after the first is left for reading to find."""
    part = Part(file, file.size, None)
    faults = Faults(file.name, rules.skip, Tally())
    rows: list[Any] = []

    def progress(size: int) -> None:
        faults.tally.stored_bytes += size
        if faults.tally.broken > SAMPLE_ROWS:
            raise Broken("there is nothing to learn from this file")

    try:
        if file.format in COLUMNAR_FORMATS:
            return sample_of(read_columnar(part, None, progress))
        with closing(_rows(part, rules, faults, progress)) as numbered:
            for _, row in islice(numbered, SAMPLE_ROWS):
                rows.append(row)
                faults.skip = True
                if faults.tally.stored_bytes > BATCH_BYTES:
                    break
    except Broken as fault:
        faults.report(fault)
    return rows


def _rows(
    part: Part, rules: Rules, faults: Faults, progress: Progress
) -> Generator[tuple[int, Any], None, None]:
    file = part.file
    if part.span is not None:
        stream = as_stream(lines_starting_in(file, part.span, progress))
        yield from read_json_lines(stream, rules.encoding, faults)
        return
    with utf8_blocks(file, rules.encoding, progress) as blocks:
        if file.format == "jsonl":
            yield from read_json_lines(as_stream(blocks), rules.encoding, faults)
        elif file.format == "json":
            yield from read_json(blocks, rules.encoding, faults)
        else:
            yield from read_delimited(blocks, file.format == "tsv", rules, faults)


def _rows_before(file: File, row_group: int) -> int:
    metadata = parquet_metadata(file)
    return sum(metadata.row_group(index).num_rows for index in range(row_group))
