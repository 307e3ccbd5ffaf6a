"""What a person reads after `evaluate`."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from tokenloom.errors import printable
from tokenloom.measure.evaluation.records import Metrics
from tokenloom.runtime.budget import format_size
from tokenloom.views.outcome import Outcome, note_lines, unwrapped
from tokenloom.views.report.results import MEASURES, by_tokenizer, largest_groups, main_measures
from tokenloom.views.report.sentences import findings, loss_in_words, notes, scope

_SHOWN_GROUPS = 25
_LABEL_WIDTH, _CELL_WIDTH = 32, 12


class Evaluation(Outcome):
    def __init__(self, path: Path, metrics: Metrics) -> None:
        self.path, self.metrics, self._tokenizers = path, metrics, by_tokenizer(metrics)

    def warnings(self) -> list[str]:
        losses = [each.name + lost for each in self._tokenizers if (lost := loss_in_words(each))]
        return losses + notes(self.metrics)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(scope(self.metrics, self._tokenizers), "bold")
        for sentence in findings(self.metrics, self._tokenizers):
            yield Text.assemble(
                *(part if isinstance(part, str) else (part.short_name, "bold") for part in sentence)
            )
        yield Text()
        yield from (Text.assemble((f" {e.letter}  ", "bold"), e.name) for e in self._tokenizers)
        # In a narrow terminal the tokenizers take turns, so that no figure is cut short.
        across = max((options.max_width - _LABEL_WIDTH) // _CELL_WIDTH, 1)
        for start in range(0, len(self._tokenizers), across):
            yield Text()
            yield self._table(slice(start, start + across))
        yield Text()
        yield from note_lines(notes(self.metrics))
        examples = self.metrics["text"]["read"]["broken_examples"]
        yield from (Text(f"  {printable(example)}") for example in examples[:3])
        report = Path(self.shown_path, "report.html")
        yield unwrapped(f"Every figure is in metrics.json, beside the report: {report}")

    def _table(self, which: slice) -> Table:
        columns = (Column(e.letter, justify="right", no_wrap=True) for e in self._tokenizers[which])
        table = Table(Column(overflow="fold", max_width=_LABEL_WIDTH), *columns, box=None)
        for label, cells in self._rows():
            table.add_row(label, *cells[which])
        return table

    def _rows(self) -> Iterator[tuple[Text, list[str]]]:
        tokenizers, rate = self._tokenizers, MEASURES["bytes_per_token"]
        for measure in main_measures(self.metrics):
            yield Text(measure.label), list(map(measure.show, tokenizers))
        groups = tokenizers[0].groups
        if len(groups) > 1:
            yield Text("Bytes per token in", "bold"), []
            for group in largest_groups(tokenizers[0], _SHOWN_GROUPS):
                size = (f" {format_size(groups[group]['bytes'])}", "dim")
                cells = [rate.show_row(each.groups[group]) for each in tokenizers]
                yield Text.assemble(f"  {printable(group)}", size), cells
        if len(groups) > _SHOWN_GROUPS:
            yield Text(f"  and {len(groups) - _SHOWN_GROUPS:,} more", "dim"), []
