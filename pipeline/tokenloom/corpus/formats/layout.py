"""Find a CSV file's delimiter and header, which may stand under a title."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from tokenloom.corpus.cells import DEFAULT_COLUMN, MISSING, match_name
from tokenloom.corpus.faults import Broken

_NO_DELIMITER = "\udc00"  # Decoding never yields it.
_ROWS = 50
_TITLE_ROWS = 10
_LONGEST_NAME_WORDS = 3


@dataclass(frozen=True)
class Layout:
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


def find_layout(head: list[str], tabs: bool, columns: tuple[str, ...]) -> Layout:
    """The layout under which the first lines name the wanted column and are most regular."""
    delimiters = "\t,;|" if tabs else ",;\t|"
    candidates = [_candidate(head, delimiter, columns) for delimiter in delimiters]
    (named, *_), layout = max(candidates, key=lambda candidate: candidate[0])
    if not named and not columns and not all(map(_is_short, layout.header)):
        cause = "the first row doesn't look like a header"
        raise Broken(cause, "Add one, set corpus.column or corpus.format=text")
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
) -> tuple[tuple[bool, float, int], Layout]:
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
    return rank, Layout(delimiter, [name.strip() for name in header], lines, padded)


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


def _parses(layout: Layout, head: list[str]) -> bool:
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
