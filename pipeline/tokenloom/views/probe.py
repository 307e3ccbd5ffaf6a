"""What a person reads after `probe`, on the terminal and in `report.html`."""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from tokenloom.errors import listed, plural, printable
from tokenloom.modelling.probe.results import ProbeFigures, ProbeMetrics, ProbeRow, ProbeTotal
from tokenloom.runtime.budget import format_size
from tokenloom.views.evaluation import SHOWN_GROUPS, Row, comparison, sentence_text, where_to_look
from tokenloom.views.outcome import Outcome, note_lines
from tokenloom.views.report.charts import change_chart
from tokenloom.views.report.page import LISTED_ROWS, TableRow, template
from tokenloom.views.report.results import Label, change, fine, labels_of, millions, share
from tokenloom.views.report.sentences import Sentence, reading_notes

_LEAST_GAIN = 0.05
_MOST_PASSES = 1.05
_THIN_TEST_BYTES = 2000


def _bits(figures: ProbeFigures) -> str:
    margin = figures["interval"]
    return fine(figures["bits_per_byte"]) + ("" if margin is None else f" ±{margin:.3f}")


def _change(figures: ProbeFigures) -> str:
    margin = figures["change_interval"]
    return change(figures["change"]) + (f" ±{100 * margin:.1f}" if margin else "")


_TOTALS: dict[str, Callable[[ProbeTotal], str]] = {
    "Bits per byte": _bits,
    "Against the baseline": _change,
    "By frequencies alone": lambda total: fine(total["frequency_bits_per_byte"]),
    "Text read": lambda total: format_size(total["trained_bytes"]),
    "Parameters": lambda total: millions(total["parameters"]),
    "TFLOP": lambda total: f"{total['flops'] / 1e12:.3g}",
}


class ProbeSummary(Outcome):
    def __init__(self, path: Path, metrics: ProbeMetrics) -> None:
        self.path, self._metrics = path, metrics

    def warnings(self) -> list[str]:
        return _notes(self._metrics)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        metrics, labels = self._metrics, _labels(self._metrics)
        yield Text(_scope(metrics), "bold")
        yield from map(sentence_text, _findings(metrics, labels))
        totals = [(Text(row.label), row.cells) for row in _total_rows(metrics)]
        groups: list[Row] = []
        if len(rows := _group_rows(metrics, _change)) > 1 and len(labels) > 1:
            groups = [(Text("Against the baseline", "bold"), [])]
        elif len(rows := _group_rows(metrics, _bits)) > 1:
            groups = [(Text("Bits per byte in", "bold"), [])]
        groups += [(Text(f"  {row.label}"), row.cells) for row in rows[:SHOWN_GROUPS] if groups]
        if len(rows) > SHOWN_GROUPS:
            groups.append((Text(f"  and {len(rows) - SHOWN_GROUPS:,} more", "dim"), []))
        yield from comparison(labels, totals, groups, options.max_width)
        yield from note_lines(_notes(metrics))
        yield where_to_look(self)


def render_probe_report(metrics: ProbeMetrics) -> str:
    labels, groups = _labels(metrics), _by_group(metrics)
    tables = {"All text": _total_rows(metrics)}
    if len(groups) > 1:
        tables["Against the baseline, by group"] = _group_rows(metrics, _change)[:LISTED_ROWS]
        tables["Bits per byte, by group"] = _group_rows(metrics, _bits)[:LISTED_ROWS]
    changes = {
        group: [
            (label, row["change"], False)
            for label, row in zip(labels, rows, strict=True)
            if row["tokenizer"] != metrics["baseline"]
        ]
        for group, rows in groups.items()
    }
    charted = len(groups) > 1 and len(labels) > 1
    return template("probe.html.jinja").render(
        model=metrics["model"],
        equal=metrics["equal"],
        tokenizers=labels,
        scope=_scope(metrics),
        findings=list(_findings(metrics, labels)),
        notes=_notes(metrics),
        chart=change_chart("Bits per byte against the baseline", changes) if charted else None,
        tables=tables,
        version=version("tokenloom"),
    )


def _labels(metrics: ProbeMetrics) -> list[Label]:
    return labels_of([total["tokenizer"] for total in metrics["totals"]])


def _by_group(metrics: ProbeMetrics) -> dict[str, list[ProbeRow]]:
    """Each group's row for each tokenizer, the largest group first."""
    groups: dict[str, list[ProbeRow]] = {}
    for row in sorted(metrics["rows"], key=lambda row: -metrics["mix"].get(row["group"], 0)):
        groups.setdefault(row["group"], []).append(row)
    return groups


def _total_rows(metrics: ProbeMetrics) -> list[TableRow]:
    return [
        TableRow(name, "", list(map(show, metrics["totals"]))) for name, show in _TOTALS.items()
    ]


def _group_rows(metrics: ProbeMetrics, show: Callable[[ProbeFigures], str]) -> list[TableRow]:
    return [
        TableRow(printable(group), share(metrics["mix"].get(group, 0)), list(map(show, rows)))
        for group, rows in _by_group(metrics).items()
    ]


def _scope(metrics: ProbeMetrics) -> str:
    totals = metrics["totals"]
    tested = sum(rows[0]["bytes"] for rows in _by_group(metrics).values())
    return (
        f"{plural(len(totals), 'tokenizer')} with {plural(len(totals[0]['seeds']), 'seed')} each, "
        f"trained on equal {metrics['equal']} and scored on {format_size(tested)} of other text."
    )


def _findings(metrics: ProbeMetrics, labels: Sequence[Label]) -> Iterator[Sentence]:
    """A difference is called one only where its interval leaves out 0."""
    pairs = list(zip(labels, metrics["totals"], strict=True))
    baseline, base = next(pair for pair in pairs if pair[1]["tokenizer"] == metrics["baseline"])
    yield ["The baseline is ", baseline, f", at {fine(base['bits_per_byte'])} bits per byte."]
    for label, total in sorted(pairs, key=lambda pair: pair[1]["change"]):
        amount, margin = abs(total["change"]), total["change_interval"]
        if not total["exact"]:
            yield [label, " does not give back all text exactly, which flatters its figure."]
        elif total is base or not base["exact"]:
            continue
        elif margin is not None and amount <= margin:
            yield [label, " can't be told from it with these seeds."]
        else:
            verdict = "better" if total["change"] < 0 else "worse"
            yield [
                label,
                f" is {share(amount)} {verdict}{' in this run' if margin is None else ''}.",
            ]


def _notes(metrics: ProbeMetrics) -> list[str]:
    totals, notes = metrics["totals"], reading_notes(metrics["read"])
    if len(totals[0]["seeds"]) == 1:
        notes.append("With one seed there is no interval, so a difference may be chance.")
    if any(t["bits_per_byte"] > (1 - _LEAST_GAIN) * t["frequency_bits_per_byte"] for t in totals):
        notes.append(
            f"A model gained under {_LEAST_GAIN:.0%} over the frequencies of its tokens, so this "
            "says little about a real one. Raise budget."
        )
    passes = metrics["passes"]
    if repeated := [group for group in passes if passes[group] > _MOST_PASSES]:
        where = f" of {printable(listed(repeated, 4))}" if len(passes) > 1 else ""
        notes.append(
            f"The text{where} was read up to {max(passes.values()):.1f} times over. "
            "Give more text, or lower budget."
        )
    tested = {row["group"]: row["bytes"] for row in metrics["rows"]}
    if untested := [group for group in passes if passes[group] and group not in tested]:
        notes.append(
            f"Nothing of {printable(listed(untested, 4))} is scored, so the figures leave that "
            "out. Raise corpus.holdout, or give test_path some."
        )
    if thin := [group for group, size in tested.items() if size < _THIN_TEST_BYTES]:
        notes.append(
            f"Under {format_size(_THIN_TEST_BYTES)} of {printable(listed(thin, 4))} is scored. "
            "Raise corpus.holdout or test_bytes."
        )
    return notes
