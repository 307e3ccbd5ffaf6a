"""`report.html` and its tables. It is one file that loads nothing else."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from tokenloom.errors import plural, printable
from tokenloom.measure.evaluation.metrics import LOSSY_SHARE, RENYI_ALPHA
from tokenloom.measure.evaluation.records import Metrics
from tokenloom.measure.evaluation.stats import OPERATORS
from tokenloom.measure.tokens import Span
from tokenloom.views.outcome import PALETTE, legible, times
from tokenloom.views.report import results
from tokenloom.views.report.charts import dearest_languages, draw_charts
from tokenloom.views.report.sentences import findings, group_size, notes, scope
from tokenloom.views.report.token_table import TokenList, table_script
from tokenloom.views.vocab_search import MARKS

LISTED_ROWS = 250
_LISTED_SCRIPTS = 12
_BY_GROUP = (
    *("tokens_change", "bytes_per_token", "fertility", "context_chars", "bigram_bits_per_byte"),
    *("lone_operator_share", "round_trip_share", "lost_share"),
)


def render_report(
    metrics: Metrics, samples: Sequence[Mapping[str, Sequence[Span]]], lists: Iterable[TokenList]
) -> str:
    """The page's HTML. `samples` has each tokenizer's tokens for the sample texts, by name."""
    tokenizers = results.by_tokenizer(metrics)
    overview, wide = draw_charts(tokenizers, metrics["baseline"])
    script, digest = table_script()
    return template("report.html.jinja").render(
        metrics=metrics,
        tokenizers=tokenizers,
        scope=scope(metrics, tokenizers),
        findings=findings(metrics, tokenizers),
        notes=notes(metrics),
        main_measures=results.main_measures(metrics),
        overview=overview,
        wide_charts=wide,
        samples=samples,
        measure_tables=_measure_tables(tokenizers),
        breakdowns=_breakdowns(metrics, tokenizers),
        vocabulary_tables=_vocabulary_tables(metrics, tokenizers),
        token_lists=lists,
        script=script,
        script_digest=digest,
        marks=MARKS,
        listed_rows=LISTED_ROWS,
        baseline=(name := tokenizers[0].facts["baseline"]) and results.called(name, tokenizers),
        operators=OPERATORS.decode(),
        palette=PALETTE,
        lossy=results.LOSSY,
        lossy_share=f"{LOSSY_SHARE:.0%}",
        renyi_alpha=RENYI_ALPHA,
        version=version("tokenloom"),
    )


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("tokenloom.views.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"legible": legible, "times": times, "whole": "{:,}".format}
    return environment.get_template(name)


@dataclass(frozen=True)
class TableRow:
    """A row of a table, with a cell for each tokenizer."""

    label: str
    remark: str
    cells: list[str]


_Tables = dict[str, list[TableRow]]


def _measure_tables(tokenizers: Sequence[results.TokenizerMetrics]) -> _Tables:
    tables = {
        title: [
            TableRow(measure.label, measure.meaning, list(map(measure.show, tokenizers)))
            for measure in measures
            if any(measure.value(each) is not None for each in tokenizers)
        ]
        for title, measures in results.SECTIONS.items()
    }
    indents = [each.facts["indentation"] for each in tokenizers]
    tables["Tokens for an indent"] = [
        TableRow(
            name, "", [str(own["added_tokens"][name]) if own["kept"] else "lost" for own in indents]
        )
        for name in indents[0]["added_tokens"]
    ]
    return {title: rows for title, rows in tables.items() if rows}


def _breakdowns(metrics: Metrics, tokenizers: Sequence[results.TokenizerMetrics]) -> _Tables:
    tables: _Tables = {}
    if len(groups := tokenizers[0].groups) > 1:
        for measure in map(results.MEASURES.__getitem__, _BY_GROUP):
            tables[f"{measure.label}, by group"] = [
                TableRow(
                    printable(group),
                    group_size(metrics, groups[group]),
                    [measure.show_row(each.groups[group]) for each in tokenizers],
                )
                for group in results.largest_groups(tokenizers[0], LISTED_ROWS)
            ]
    if metrics["fairness"]:
        languages = [each.languages for each in tokenizers]
        for measure in (results.LANGUAGE_COST, results.MEASURES["price"], results.HOURS):
            tables[f"{measure.label}, by language"] = [
                TableRow(printable(name), "", [measure.show_row(own[name]) for own in languages])
                for name in dearest_languages(tokenizers)[:LISTED_ROWS]
            ]
    for key, label in (("precision", "precision"), ("recall", "recall"), ("f1", "F1")):
        measure = results.Measure(key, label, results.fine)
        tables[f"Morpheme {label}, by file"] = [
            TableRow(
                printable(rows[0]["file"]),
                plural(rows[0]["words"], "word"),
                [measure.cell(measure.value_in(row), lossy=False) for row in rows],
            )
            for rows in zip(*(each.morphemes for each in tokenizers), strict=True)
        ]
    return {title: rows for title, rows in tables.items() if any({*r.cells} - {"–"} for r in rows)}


def _vocabulary_tables(metrics: Metrics, tokenizers: Sequence[results.TokenizerMetrics]) -> _Tables:
    shares = [
        Counter({name: n / each.facts["vocab_size"] for name, n in each.facts["scripts"].items()})
        for each in tokenizers
    ]
    common = [name for name, _ in sum(shares, Counter[str]()).most_common(_LISTED_SCRIPTS)]
    tables = {
        "Share of tokens, by script": [
            TableRow(name, "", [results.share(own[name]) for own in shares]) for name in common
        ]
    }
    jaccard = {frozenset(pair["tokenizers"]): pair["jaccard"] for pair in metrics["overlap"]}

    def overlap(*pair: results.TokenizerMetrics) -> str:
        value = jaccard.get(frozenset(each.facts["tokenizer"] for each in pair))
        return "–" if value is None else results.share(value)

    if jaccard:
        tables["Overlap: tokens in both, of those in either"] = [
            TableRow(
                f"{one.letter} · {one.short_name}",
                "",
                [overlap(one, other) for other in tokenizers],
            )
            for one in tokenizers
        ]
    return tables
