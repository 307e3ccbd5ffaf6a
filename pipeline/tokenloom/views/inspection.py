"""What `inspect` shows: each token above its id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from tokenloom.errors import plural, printable
from tokenloom.measure.inspection import Inspection
from tokenloom.views.outcome import PALETTE, Outcome, has_colour, legible, style_of, times


@dataclass(frozen=True)
class _Cell:
    text: str
    ids: str
    ends_line: bool

    @property
    def width(self) -> int:
        return max(cell_len(self.text), len(self.ids))


class Inspections(Outcome):
    def __init__(self, inspections: Sequence[Inspection]) -> None:
        self.inspections = inspections
        self.ids = {each.name: each.ids for each in inspections}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        colour = has_colour(console)
        for index, each in enumerate(self.inspections):
            if index:
                yield Text()
            yield Segment(printable(each.name), Style(bold=True))  # a path is never wrapped
            yield Segment(f": {_figures(each)}\n")
            for row in _rows(_cells(each), options.max_width):
                yield from _two_lines(row, colour=colour)
        if legend := self._legend():
            yield Text(f"\n{legend}", "dim")

    def _repr_mimebundle_(
        self, include: Sequence[str], exclude: Sequence[str], **options: object
    ) -> dict[str, str]:
        """Show the cells as boxes in a notebook, since a browser's fonts don't keep to a grid."""
        shown = super()._repr_mimebundle_(include, exclude, **options)
        if "text/html" in shown:
            blocks = "".join(map(_html, self.inspections))
            # These classes keep a notebook from reading $…$ as mathematics.
            shown["text/html"] = (
                f'<div class="tex2jax_ignore mathjax_ignore">{blocks}'
                f"<small>{escape(self._legend())}</small></div>"
            )
        return shown

    def _legend(self) -> str:
        cut = any(len(span.ids) > 1 for each in self.inspections for span in each.spans)
        masked = any(any(each.mask or ()) for each in self.inspections)
        lines = ["×3 marks text that takes three tokens, cut inside a character."] if cut else []
        return " ".join([*lines, "* marks the ids in the assistant mask."] if masked else lines)


def _figures(inspection: Inspection) -> str:
    count = len(inspection.ids)
    figures = [plural(count, "token")]
    if count:
        figures.append(f"{inspection.size / count:.2f} bytes per token")
    if inspection.unknown:
        figures.append(f"{inspection.unknown:,} unknown")
    if inspection.mask is not None:
        figures.append(f"{sum(inspection.mask):,} in the assistant mask")
    if not inspection.exact:
        figures.append("decoding changes the text")
    return ", ".join(figures)


def _cells(inspection: Inspection) -> Iterator[_Cell]:
    mask = iter(inspection.mask or ())
    for span in inspection.spans:
        ids = " ".join(f"{token}{'*' if next(mask, 0) else ''}" for token in span.ids)
        yield _Cell(legible(span.text) + times(span), ids, "\n" in span.text)


def _rows(cells: Iterator[_Cell], width: int) -> Iterator[list[tuple[int, _Cell]]]:
    row: list[tuple[int, _Cell]] = []
    used = 0
    for index, cell in enumerate(cells):
        if row and (used + cell.width > width or row[-1][1].ends_line):
            yield row
            row, used = [], 0
        row.append((index, cell))
        used += cell.width + 1
    if row:
        yield row


def _two_lines(row: list[tuple[int, _Cell]], *, colour: bool) -> Iterator[Text]:
    """A line of tokens and a line of their ids. Blanks part them, as no token shows one."""
    texts, ids = Text(overflow="fold"), Text(style="dim", overflow="fold")
    for index, cell in row:
        texts.append(cell.text, style_of(index) if colour else None)
        texts.append(" " * (cell.width + 1 - cell_len(cell.text)))
        ids.append(cell.ids.ljust(cell.width + 1))
    for line in (texts, ids):
        line.rstrip()
        yield line


def _html(inspection: Inspection) -> str:
    boxes = (
        '<span style="display:inline-block;margin:1px;text-align:center;font-family:monospace">'
        f'<bdi style="display:block;padding:0 2px;color:#000;'
        f'background:{PALETTE[index % len(PALETTE)]}">{escape(cell.text)}</bdi>'
        f"<small>{cell.ids}</small></span>{'<br>' if cell.ends_line else ''}"
        for index, cell in enumerate(_cells(inspection))
    )
    heading = f"<b>{escape(printable(inspection.name))}</b>: {_figures(inspection)}"
    return f'<div>{heading}</div><div dir="ltr" style="margin-bottom:1em">{"".join(boxes)}</div>'
