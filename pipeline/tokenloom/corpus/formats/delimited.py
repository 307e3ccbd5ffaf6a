"""CSV and TSV. Every cell is the string that was written."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain

from tokenloom.corpus.cells import match_name
from tokenloom.corpus.faults import Broken, Faults, record_too_long, wrong_encoding
from tokenloom.corpus.formats.layout import find_layout
from tokenloom.corpus.limits import BLOCK_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.streams import as_stream, first_invalid

_HEAD_LINES = 50


class _Lines:
    """Feeds the parser, which knows neither where a record began nor how long it has grown."""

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


def read_delimited(
    blocks: Iterator[bytes], tabs: bool, rules: Rules, faults: Faults
) -> Iterator[tuple[int, dict[str, str]]]:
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
    layout = find_layout(head, tabs, rules.columns)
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
            faults.report(Broken(cause, remedy), lines.first_line)
            continue
        if lines.invalid_line:
            faults.report(wrong_encoding(rules.encoding), lines.invalid_line)
        elif len(cells) >= width and not any(cells[width:]):
            if any(cells):
                yield lines.first_line, dict(zip(layout.header, cells, strict=False))
            else:
                faults.tally.empty += 1
        elif any(map(str.strip, cells)):
            count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            cause = f"the row has {count} and the header has {width}"
            remedy = f"Quote cells that hold {layout.delimiter!r} or a line end"
            faults.report(Broken(cause, remedy), lines.first_line)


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
            raise Broken(f"several columns are called {column}", "Rename them", line)
