"""`report.html`: one file, with no script, that asks for nothing else."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from tokenloom.measure.evaluation.figures import LOSSY_SHARE, RENYI_ALPHA
from tokenloom.measure.tokens import Span
from tokenloom.views.report import charts, tables
from tokenloom.views.report.drawing import chart_style
from tokenloom.views.report.entrants import Metrics, entrants_of
from tokenloom.views.report.findings import findings, notes, scope
from tokenloom.views.report.measures import LOSSY, main_measures
from tokenloom.views.tokens import PALETTE, legible, times

Samples = Mapping[str, Mapping[str, Sequence[Span]]]
"""By tokenizer, then by the sample's name."""


def render_report(metrics: Metrics, samples: Samples) -> str:
    entrants = entrants_of(metrics)
    with chart_style():
        overview = [charts.efficiency_chart(entrants), charts.size_chart(entrants)]
        overview = [*overview * (len(entrants) > 1), charts.robustness_chart(entrants)]
        wide = [charts.group_chart(entrants)] if len(entrants[0].groups) > 1 else []
        wide += [charts.fairness_chart(entrants)] if metrics["fairness"] else []
    environment = Environment(
        loader=PackageLoader("tokenloom.views.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"legible": legible, "times": times, "whole": "{:,}".format}
    return environment.get_template("report.html.jinja").render(
        metrics=metrics,
        entrants=entrants,
        scope=scope(metrics, entrants),
        findings=findings(metrics, entrants),
        notes=notes(metrics),
        main_measures=main_measures(metrics),
        overview=overview,
        wide_charts=wide,
        samples=list(samples.values()),
        measure_tables=tables.measure_tables(entrants),
        breakdowns=tables.breakdowns(metrics, entrants),
        vocabulary_tables=tables.vocabulary_tables(metrics, entrants),
        listed_rows=tables.LISTED_ROWS,
        palette=PALETTE,
        lossy=LOSSY,
        lossy_share=f"{LOSSY_SHARE:.0%}",
        renyi_alpha=RENYI_ALPHA,
        version=version("tokenloom"),
    )
