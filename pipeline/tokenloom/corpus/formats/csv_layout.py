"""Find the delimiter, the header and the quoting of a CSV or TSV file from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import TYPE_CHECKING

from tokenloom.corpus.batches import MAX_RECORD_BYTES
from tokenloom.corpus.columns import DEFAULT_COLUMN, MISSING, match_name
from tokenloom.corpus.rules import Rules
from tokenloom.errors import UserError

if TYPE_CHECKING:
    import _csv as csv
else:
    # The parser's limit on a cell belongs to its module, so raise it in a copy of our own.
    _spec = find_spec("_csv")
    csv = module_from_spec(_spec)
    _spec.loader.exec_module(csv)
    csv.field_size_limit(MAX_RECORD_BYTES)

CsvError = csv.Error

_NO_DELIMITER = "\udc00"  # Decoding never yields it.
_ROWS = 50
_TITLE_ROWS = 10
_LONGEST_NAME_WORDS = 3
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")


@dataclass(frozen=True)
class CsvLayout:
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


def find_layout(head: list[str], name: str, rules: Rules, *, tabs: bool) -> CsvLayout:
    """The layout under which the first lines name the wanted column and are most regular."""
    delimiters = "\t,;|" if tabs else ",;\t|"
    if rules.count_column and not any(mark in line for line in head[:3] for mark in "\t;|"):
        delimiters += " "  # as `uniq -c` writes counts
    if rules.header:
        layout = _with_header(head, delimiters, name, rules)
    else:
        layout = _without_header(head, delimiters, rules)
    if len(layout.header) == 1:
        # With one column, spreadsheets that write semicolons leave commas unquoted.
        layout = replace(layout, delimiter=_NO_DELIMITER)
    if rules.quoting is not None:
        return replace(layout, quoted=rules.quoting)
    unquoted = replace(layout, quoted=False)
    often_unquoted = tabs or layout.delimiter in ("\t", " ")
    if often_unquoted and not _parses(layout, head) and _parses(unquoted, head):
        return unquoted
    return layout


def _with_header(head: list[str], delimiters: str, name: str, rules: Rules) -> CsvLayout:
    columns, quoted = rules.columns, rules.quoting is not False
    candidates = [_candidate(head, delimiter, columns, quoted) for delimiter in delimiters]
    (named, *_), layout = max(candidates, key=lambda candidate: candidate[0])
    if named and (columns or len(layout.header) != 2):
        return layout
    rows = [cells for _, cells in islice(_filled_rows(head, layout.delimiter, False), _ROWS)]
    by_number = bool(columns) and all(column.isdecimal() for column in columns)
    wordy = not named and not columns and not all(map(_is_short, layout.header))
    if by_number or wordy or _is_data(layout.header, rows):
        # Never skipped: the whole file would go for a key that is missing.
        counts = len(layout.header) == 2 and any(map(_NUMBER.fullmatch, layout.header))
        raise UserError(
            f"{name}: the first row doesn't look like a header.\nIf it has none, set "
            "corpus.header=false and corpus.column to a number from 0"
            + (", and for word frequencies corpus.count_column. " if counts else ". ")
            + "Else name corpus.column, or set corpus.format=text."
        )
    return layout


def _is_data(header: list[str], rows: list[list[str]]) -> bool:
    """Whether a column's name is like its cells: a number over numbers, or one of its labels."""
    alike = [[cell.strip() for cell in row] for row in rows if len(row) == len(header)]
    below = [row for row in alike if row != header]
    for index, name in enumerate(header if header[1:] else ()):
        cells = [row[index] for row in below]
        if _NUMBER.fullmatch(name) and all(map(_NUMBER.fullmatch, filter(None, cells))):
            return True
        if name and cells.count(name) >= max(len(cells) / 4, 2):
            return True
    return False


def _without_header(head: list[str], delimiters: str, rules: Rules) -> CsvLayout:
    """The first delimiter that gives most rows one width. An unusual one must give it to all."""
    for delimiter in delimiters:
        for quoted in (True, False) if rules.quoting is None else (rules.quoting,):
            rows = [cells for _, cells in islice(_filled_rows(head, delimiter, quoted), _ROWS)]
            width, times = Counter(map(len, rows or [[""]])).most_common(1)[0]
            usual = delimiter in (delimiters[0], "\t")
            if width > 1 and (2 * times > len(rows) if usual else times == len(rows)):
                padded = delimiter == " " or all(c.startswith(" ") for row in rows for c in row[1:])
                return CsvLayout(delimiter, [str(index) for index in range(width)], 0, padded)
    return CsvLayout(_NO_DELIMITER, ["0"], 0, False)


def _candidate(
    head: list[str], delimiter: str, columns: tuple[str, ...], quoted: bool
) -> tuple[tuple[bool, float, int], CsvLayout]:
    rows = list(islice(_filled_rows(head, delimiter, quoted), _ROWS)) or [(len(head), [""])]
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
    return rank, CsvLayout(delimiter, [name.strip() for name in header], lines, padded)


def _filled_rows(head: list[str], delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    quote = '"' if quoted else None
    reader = csv.reader(
        head, delimiter=delimiter, quotechar=quote, skipinitialspace=delimiter == " "
    )
    with suppress(CsvError):
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells


def _is_full_header(cells: list[str], width: int) -> bool:
    # pandas leaves the name of its index empty.
    return len(cells) == width > 1 and all(cell.strip()[:1].isalpha() for cell in cells[1:])


def _is_short(name: str) -> bool:
    return len(name.split()) <= _LONGEST_NAME_WORDS and not name.endswith((".", "。", "!"))


def _parses(layout: CsvLayout, head: list[str]) -> bool:
    rows = layout.reader(head[layout.lines :])
    lines_left = len(head) - layout.lines
    try:
        for cells in rows:
            if any(cells) and len(cells) != len(layout.header):
                return False
            lines_left -= 1
    except CsvError as error:
        # The head may end on the first line of a longer record.
        return lines_left == 1 and "end of data" in str(error)
    return True
