"""What `inspect search=…` shows: the tokens that match, and what their figures rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from tokenloom.errors import printable
from tokenloom.measure.vocab_table.rows import Row
from tokenloom.views.outcome import Outcome

MARKS = {"estimate": "≈", "at least": "≥", "sample": "*"}
"""What stands before a figure that isn't exact."""
MEANINGS = {
    "estimate": "≈ marks an estimate.",
    "at least": "≥ marks a figure that may be higher.",
    "sample": "* marks a figure of a sample of the training text, not of all of it.",
}
_NUMBERS = ("id", "count", "documents")


@dataclass(frozen=True)
class Matches:
    name: str
    rows: list[Row]
    """Suspects first."""
    vocab_size: int
    has_figures: bool


class Search(Outcome):
    def __init__(self, found: Sequence[Matches], limit: int) -> None:
        self._found, self._limit = found, limit
        self.ids = {each.name: [row.id for row in each.rows] for each in found}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for index, each in enumerate(self._found):
            if index:
                yield Text()
            yield Segment(printable(each.name), Style(bold=True))
            yield Segment(f": {len(each.rows):,} of {each.vocab_size:,} tokens match\n")
            if rows := each.rows[: self._limit]:
                yield _table(rows, Row._fields[: 8 if each.has_figures else 4])
                yield from (Text(line, "dim") for line in _remarks(each, rows))


def legend(rows: Sequence[Row]) -> list[str]:
    bases = {row.count_basis for row in rows} | {row.documents_basis for row in rows}
    return [meaning for basis, meaning in MEANINGS.items() if basis in bases]


def _table(rows: Sequence[Row], names: Sequence[str]) -> Table:
    columns = (
        Column(name, justify="right", no_wrap=True)
        if name in _NUMBERS
        else Column(name, overflow="fold")
        for name in names
    )
    table = Table(*columns, box=None, padding=(0, 0, 0, 1))
    for row in rows:
        count = _figure(row.count, row.count_basis)
        documents = _figure(row.documents, row.documents_basis)
        cells = str(row.id), *row[1:4], count, row.group, documents, row.suspect
        table.add_row(*(Text(printable(str(each))) for each in cells[: len(names)]))
    return table


def _figure(value: int | None, basis: str) -> str:
    return "" if value is None else f"{MARKS.get(basis, '')}{value:,}"


def _remarks(matches: Matches, shown: Sequence[Row]) -> Iterator[str]:
    if more := len(matches.rows) - len(shown):
        yield f"And {more:,} more. Raise limit to see them."
    yield from legend(shown)
    if not matches.has_figures:
        yield "It has no vocab.tsv to take counts from. evaluate counts its tokens in your text."
