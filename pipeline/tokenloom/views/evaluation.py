"""What a person reads after `evaluate`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from tokenloom.errors import printable
from tokenloom.measure.evaluation.records import Metrics
from tokenloom.views.outcome import Outcome, note_lines, unwrapped
from tokenloom.views.report.results import (
    Label,
    by_tokenizer,
    group_measure,
    largest_groups,
    main_measures,
)
from tokenloom.views.report.sentences import (
    Sentence,
    findings,
    group_size,
    loss_in_words,
    notes,
    scope,
)

SHOWN_GROUPS = 25
_LABEL_WIDTH = 32
_MOST_SIDE_BY_SIDE = 5

Row = tuple[Text, Sequence[str]]
"""A label, and a cell for each tokenizer or none."""


class Evaluation(Outcome):
    def __init__(self, path: Path, metrics: Metrics) -> None:
        self.path, self.metrics, self._tokenizers = path, metrics, by_tokenizer(metrics)

    def warnings(self) -> list[str]:
        losses = [each.name + lost for each in self._tokenizers if (lost := loss_in_words(each))]
        return losses + notes(self.metrics)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(scope(self.metrics, self._tokenizers), "bold")
        yield from map(sentence_text, findings(self.metrics, self._tokenizers))
        totals = [
            (Text(measure.label), list(map(measure.show, self._tokenizers)))
            for measure in main_measures(self.metrics)
        ]
        yield from comparison(self._tokenizers, totals, list(self._groups()), options.max_width)
        yield from note_lines(notes(self.metrics))
        examples = self.metrics["text"]["read"]["broken_examples"]
        yield from (Text(f"  {printable(example)}") for example in examples[:3])
        yield where_to_look(self)

    def _groups(self) -> Iterator[Row]:
        tokenizers, measure = self._tokenizers, group_measure(self.metrics)
        groups = tokenizers[0].groups
        if len(groups) > 1:
            title = "Against the baseline" if self.metrics["baseline"] else "Bytes per token in"
            yield Text(title, "bold"), []
            for group in largest_groups(tokenizers[0], SHOWN_GROUPS):
                size = (f" {group_size(self.metrics, groups[group])}", "dim")
                cells = [measure.show_row(each.groups[group]) for each in tokenizers]
                yield Text.assemble(f"  {printable(group)}", size), cells
        if len(groups) > SHOWN_GROUPS:
            yield Text(f"  and {len(groups) - SHOWN_GROUPS:,} more", "dim"), []


def where_to_look(outcome: Outcome) -> Segment:
    report = Path(outcome.shown_path, "report.html")
    return unwrapped(f"Every figure is in metrics.json, beside the report: {report}")


def sentence_text(sentence: Sentence) -> Text:
    return Text.assemble(*(p if isinstance(p, str) else (p.short_name, "bold") for p in sentence))


def comparison(
    labels: Sequence[Label], totals: Sequence[Row], groups: Sequence[Row], width: int
) -> RenderResult:
    """The tokenizers' letters and figures, between blank lines. No figure is ever cut short."""
    letters = [each.letter for each in labels]
    yield Text()
    yield from (Text.assemble((f" {each.letter}  ", "bold"), each.name) for each in labels)
    tables = list(_tables(letters, [*totals, *groups], width))
    if len(tables) > 1 and len(labels) > _MOST_SIDE_BY_SIDE:  # then each tokenizer gets a line
        lines = zip(letters, zip(*(cells for _, cells in totals), strict=True), strict=True)
        rows = [(Text(letter, "bold"), cells) for letter, cells in lines]
        tables = list(_tables([label.plain for label, _ in totals], rows, width))
        tables += _tables(letters, groups, width) if groups else []
    for table in tables:
        yield from (Text(), table)
    yield Text()


def _tables(headers: Sequence[str], rows: Sequence[Row], width: int) -> Iterator[Table]:
    """One table, or where that is too wide several, in which the columns take turns."""
    widths = [
        max(*map(len, header.split()), *(len(cells[at]) for _, cells in rows if cells))
        for at, header in enumerate(headers)
    ]
    gap = 2 if len(headers) <= _MOST_SIDE_BY_SIDE else 1
    # A title, which has no cells, may wrap.
    labelled = max(label.cell_len for label, cells in rows if cells or gap == 2)
    first = min(labelled, _LABEL_WIDTH, width // 2)
    turns: list[list[int]] = [[]]
    for at, own in enumerate(widths):
        if (
            turns[-1]
            and 1 + first + sum(widths[each] + gap for each in turns[-1]) + own + gap > width
        ):
            turns.append([])
        turns[-1].append(at)
    for turn in turns:
        columns = (Column(headers[at], justify="right", width=widths[at] + gap - 1) for at in turn)
        label_column = Column(overflow="fold", width=first)
        table = Table(label_column, *columns, box=None, padding=(0, 0, 0, 1))
        for label, cells in rows:
            table.add_row(label, *(cells[at] for at in turn if cells))
        yield table
