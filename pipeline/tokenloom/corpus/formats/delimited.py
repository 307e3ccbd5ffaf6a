"""CSV and TSV. Every cell is the string that was written, and the header may follow a title."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from tokenloom.corpus.batches import BLOCK_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.columns import DEFAULT_COLUMN, MISSING, match_name
from tokenloom.corpus.faults import BrokenInput, FaultHandler, record_too_long, wrong_encoding
from tokenloom.corpus.files import FileSlice, OnRead, as_stream, first_invalid, utf8_blocks
from tokenloom.corpus.rules import Rules
from tokenloom.errors import plural

_NumberedRows = Iterator[tuple[int, dict[str, str]]]

_HEAD_LINES = 50

_NO_DELIMITER = "\udc00"  # Decoding never yields it.
_ROWS = 50
_TITLE_ROWS = 10
_LONGEST_NAME_WORDS = 3


def read_csv(part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead) -> _NumberedRows:
    with utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        yield from _read_delimited(blocks, rules, faults, tabs=False)


def read_tsv(part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead) -> _NumberedRows:
    with utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        yield from _read_delimited(blocks, rules, faults, tabs=True)


class _Lines:
    """Feeds lines to the parser, and tracks where a record began and how long it has grown."""

    def __init__(self, lines: Iterable[str], first_number: int) -> None:
        self._lines = iter(lines)
        self.number = first_number - 1
        self.start_record()

    def start_record(self) -> None:
        self.first_line = self.number + 1
        self.invalid_line: int | None = None
        self._size = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        self.number += 1
        self._size += len(line)
        if self._size > MAX_RECORD_BYTES:
            raise record_too_long(self.first_line)
        if not line.isascii() and not self.invalid_line and first_invalid(line) is not None:
            self.invalid_line = self.number
        return line


def _read_delimited(
    blocks: Iterator[bytes], rules: Rules, faults: FaultHandler, *, tabs: bool
) -> _NumberedRows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    stream = io.TextIOWrapper(as_stream(blocks), "utf-8", "surrogateescape", newline="")
    text = iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), "")
    first = next(((blanks, line) for blanks, line in enumerate(text) if line.strip()), None)
    if first is None:
        return
    blanks, line = first
    head = _head(chain([line], text))
    if "\0" in head[0]:
        raise wrong_encoding(rules.encoding)
    layout = _find_layout(head, tabs, rules.columns)
    header_line = blanks + layout.lines
    if first_invalid("".join(layout.header)) is not None:
        raise wrong_encoding(rules.encoding, header_line)
    _check_unambiguous(layout.header, rules, header_line)

    lines = _Lines(chain(head[layout.lines :], text), header_line + 1)
    reader = layout.reader(lines)
    width = len(layout.header)
    while True:
        lines.start_record()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cause = f"a quoted cell isn't closed properly by line {lines.number}"
            remedy = 'Quote the cell and write each quote in it as ""'
            faults.report(BrokenInput(cause, remedy), lines.first_line)
            continue
        if lines.invalid_line:
            faults.report(wrong_encoding(rules.encoding), lines.invalid_line)
        elif len(cells) >= width and not any(cells[width:]):
            if any(cells):
                yield lines.first_line, dict(zip(layout.header, cells, strict=False))
            else:
                faults.tally.empty += 1
        elif any(map(str.strip, cells)):
            cause = f"the row has {plural(len(cells), 'cell')} and the header has {width}"
            remedy = f"Quote cells that hold {layout.delimiter!r} or a line end"
            faults.report(BrokenInput(cause, remedy), lines.first_line)


def _head(text: Iterator[str]) -> list[str]:
    head: list[str] = []
    size = 0
    for line in text:
        head.append(line)
        size += len(line)
        if size > MAX_RECORD_BYTES and len(head) == 1:
            raise record_too_long(1)
        if size > (BLOCK_BYTES if len(head) >= _HEAD_LINES else 16 * BLOCK_BYTES):
            break
    return head


def _check_unambiguous(header: list[str], rules: Rules, line: int) -> None:
    for column, _ in rules.needed_columns():
        if header.count(match_name(column, header)) > 1:
            raise BrokenInput(f"several columns are called {column}", "Rename them", line)


@dataclass(frozen=True)
class _CsvLayout:
    delimiter: str
    header: list[str]
    lines: int
    """How many lines the header and all above it take."""
    padded: bool
    """Whether a space follows each delimiter, as the header shows."""
    quoted: bool = True

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        quote = '"' if self.quoted else None
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=quote,
            skipinitialspace=self.padded,
            strict=True,
        )


def _find_layout(head: list[str], tabs: bool, columns: tuple[str, ...]) -> _CsvLayout:
    """The layout under which the first lines name the wanted column and are most regular."""
    delimiters = "\t,;|" if tabs else ",;\t|"
    candidates = [_candidate(head, delimiter, columns) for delimiter in delimiters]
    (named, *_), layout = max(candidates, key=lambda candidate: candidate[0])
    if not named and not columns and not all(map(_is_short, layout.header)):
        cause = "the first row doesn't look like a header"
        raise BrokenInput(cause, "Add one, set corpus.column or corpus.format=text")
    if len(layout.header) == 1:
        # With one column, spreadsheets that write semicolons leave commas unquoted.
        layout = replace(layout, delimiter=_NO_DELIMITER)
    if (
        tabs
        and not _parses(layout, head)
        and _parses(unquoted := replace(layout, quoted=False), head)
    ):
        return unquoted  # TSV is as often written without any quoting.
    return layout


def _candidate(
    head: list[str], delimiter: str, columns: tuple[str, ...]
) -> tuple[tuple[bool, float, int], _CsvLayout]:
    rows = list(islice(_filled_rows(head, delimiter), _ROWS)) or [(len(head), [""])]
    # Later rows first, so that a title doesn't win a tie.
    usual_width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    wanted = columns[0] if columns else DEFAULT_COLUMN
    top = [cells for _, cells in rows[:_TITLE_ROWS]]
    naming = [i for i, cells in enumerate(top) if match_name(wanted, cells) is not MISSING]
    full = [i for i, cells in enumerate(top) if _is_full_header(cells, usual_width)]
    # Under a proper header, a cell that says "text" is data, unless the user asked for that name.
    index = min(naming[:1] if columns and naming else naming + full, default=0)
    lines, header = rows[index]
    width = len(header)
    regular = sum(len(cells) == width for _, cells in rows[index:]) / len(rows[index:])
    rank = (index in naming, regular if width > 1 else 0.0, width)
    padded = width > 1 and all(name.startswith(" ") for name in header[1:])
    return rank, _CsvLayout(delimiter, [name.strip() for name in header], lines, padded)


def _filled_rows(head: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(head, delimiter=delimiter)
    with suppress(csv.Error):
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells


def _is_full_header(cells: list[str], width: int) -> bool:
    # pandas leaves the name of its index empty.
    return len(cells) == width > 1 and all(cell.strip()[:1].isalpha() for cell in cells[1:])


def _is_short(name: str) -> bool:
    return len(name.split()) <= _LONGEST_NAME_WORDS and not name.endswith((".", "。", "!"))


def _parses(layout: _CsvLayout, head: list[str]) -> bool:
    rows = layout.reader(head[layout.lines :])
    lines_left = len(head) - layout.lines
    try:
        for cells in rows:
            if any(cells) and len(cells) != len(layout.header):
                return False
            lines_left -= 1
    except csv.Error as error:
        # The head may end on the first line of a longer record.
        return lines_left == 1 and "end of data" in str(error)
    return True
