"""CSV and TSV. Every cell is the string that was written, and the header may follow a title."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from tokenloom.corpus.batches import BLOCK_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.columns import match_name
from tokenloom.corpus.faults import BrokenInput, FaultHandler, record_too_long, wrong_encoding
from tokenloom.corpus.files import FileSlice, OnRead, as_stream, first_invalid, utf8_blocks
from tokenloom.corpus.formats.csv_layout import CsvError, CsvLayout, find_layout
from tokenloom.corpus.formats.record_size import LARGE_BYTES, check_length, longest_record
from tokenloom.corpus.rules import Rules
from tokenloom.errors import UserError, plural

_NumberedRows = Iterator[tuple[int, dict[str, str]]]

_HEAD_LINES = 50
_COPIES = 12
"""Of a record in memory. The parser's own has four bytes to a character, and grows by doubling."""
_KEY = re.compile(r"\s*(?=\S*\d)[\w.:/#+-]{1,100}\s*", re.ASCII)  # an id, a number or a date
_LABEL = re.compile(r"\s*[\w-]{1,30}\s*")


def read_csv(part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead) -> _NumberedRows:
    with utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        yield from _read_delimited(blocks, rules, faults, tabs=False)


def read_tsv(part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead) -> _NumberedRows:
    with utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        yield from _read_delimited(blocks, rules, faults, tabs=True)


class _Lines:
    """Feeds lines to the parser, and keeps those of the record that it is reading."""

    def __init__(self, lines: Iterable[str], first_number: int, name: str, rules: Rules) -> None:
        self._lines, self._again = iter(lines), deque[str]()
        self._name, self._rules = name, rules
        self.number = first_number - 1
        self.start_record()

    def start_record(self) -> None:
        self.first_line = self.number + 1
        self.invalid_line: int | None = None
        self.record: list[str] = []
        self._size = 0

    def keep_first(self) -> None:
        """Give the record's other lines again, so that a stray quote costs only its own."""
        self._again.extendleft(reversed(self.record[1:]))
        self.number = self.first_line

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        self.record.append(line)
        self.number += 1
        self._size += len(line)
        if self._size > MAX_RECORD_BYTES:
            cause = record_too_long().cause
            raise BrokenInput(cause, "Split it, check corpus.quoting", self.first_line)
        if self._size > LARGE_BYTES:
            check_length(self._size, self._name, self._rules, _COPIES)
        if not line.isascii() and not self.invalid_line and first_invalid(line) is not None:
            self.invalid_line = self.number
        return line


def _read_delimited(
    blocks: Iterator[bytes], rules: Rules, faults: FaultHandler, *, tabs: bool
) -> _NumberedRows:
    stream = io.TextIOWrapper(as_stream(blocks), "utf-8", "surrogateescape", newline="")
    longest = min(MAX_RECORD_BYTES, longest_record(rules))
    text = iter(lambda: stream.readline(longest + 1), "")
    first = next(((blanks, line) for blanks, line in enumerate(text) if line.strip()), None)
    if first is None:
        return
    blanks, line = first
    head = _head(chain([line], text))
    if "\0" in head[0]:
        raise wrong_encoding(rules.encoding)
    check_length(min(len(head[-1]), MAX_RECORD_BYTES), faults.name, rules, _COPIES)
    layout = find_layout(head, faults.name, rules, tabs=tabs)
    header_line = blanks + layout.lines
    if first_invalid("".join(layout.header)) is not None:
        raise wrong_encoding(rules.encoding, header_line)
    _check_unambiguous(layout.header, rules, header_line)

    lines = _Lines(chain(head[layout.lines :], text), header_line + 1, faults.name, rules)
    # A writer that quotes even its header quotes all that needs it.
    quotes_all = layout.lines > 0 and head[layout.lines - 1].startswith('"')
    yield from _rows(lines, layout, rules, faults, wary=rules.quoting is None and not quotes_all)


def _rows(
    lines: _Lines, layout: CsvLayout, rules: Rules, faults: FaultHandler, *, wary: bool
) -> _NumberedRows:
    """If `wary`, a quoted cell that spans lines may be rows between two stray quotes."""
    reader, width = layout.reader(lines), len(layout.header)
    while True:
        lines.start_record()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except CsvError:
            cause = f"a quoted cell isn't closed properly by line {lines.number}"
            remedy = 'Set corpus.quoting=false if quotes are plain text, write a quoted one as ""'
            faults.report(BrokenInput(cause, remedy), lines.first_line)
            lines.keep_first()
            continue
        if wary and len(lines.record) > 1:
            _refuse_swallowed_rows(lines, cells, layout, faults)
        if lines.invalid_line:
            faults.report(wrong_encoding(rules.encoding), lines.invalid_line)
        elif len(cells) >= width and not any(cells[width:]):
            if any(cells):
                yield lines.first_line, dict(zip(layout.header, cells, strict=False))
            else:
                faults.tally.empty += 1
        elif any(map(str.strip, cells)):
            where = "the header has" if rules.header else "most rows have"
            cause = f"the row has {plural(len(cells), 'cell')} and {where} {width}"
            remedy = f"Quote cells that hold {layout.delimiter!r} or a line end"
            if '"' in lines.record[0]:
                remedy += ", check corpus.quoting"
            faults.report(BrokenInput(cause, remedy), lines.first_line)
            lines.keep_first()


def _refuse_swallowed_rows(
    lines: _Lines, cells: list[str], layout: CsvLayout, faults: FaultHandler
) -> None:
    """Stop where a record's lines look like rows themselves. `on_error=skip` would lose them."""
    width = len(layout.header)
    if width == 1:
        faults.tally.note(
            "In a file of one column, quotes joined several lines into one cell. If each line is a "
            "row, set corpus.quoting=false; if not, corpus.quoting=true."
        )
        return
    apart = [line.rstrip("\r\n").split(layout.delimiter) for line in lines.record if line.strip()]
    rows = [row for row in apart if len(row) == width]
    if len(rows) < max(2, 0.8 * len(apart)):
        return
    if keys := [index for index, cell in enumerate(cells[:width]) if _KEY.fullmatch(cell)]:
        swallowed = any(all(_KEY.fullmatch(row[index]) for row in rows) for index in keys)
    elif layout.delimiter == "\t":
        swallowed = all(row[0].strip() for row in rows)  # unlike indented code
    else:
        labels = [index for index, cell in enumerate(cells[:width]) if _LABEL.fullmatch(cell)]
        swallowed = any(all(_LABEL.fullmatch(row[index]) for row in rows) for index in labels)
    if swallowed:
        cause = f"a quote would join the lines up to {lines.number}, which look like rows, into one"
        raise UserError(
            f"{faults.describe(BrokenInput(cause), lines.first_line)}.\nSet corpus.quoting=false "
            "if quotes are plain text in this file, or corpus.quoting=true if they enclose cells."
        )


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
