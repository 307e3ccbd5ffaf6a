"""The report's tables. Each has a column for each tokenizer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tokenloom.runtime.budget import format_size
from tokenloom.runtime.printable import printable
from tokenloom.views.report.charts import dearest_languages
from tokenloom.views.report.entrants import Entrant, Metrics, largest_groups
from tokenloom.views.report.measures import MEASURES, SECTIONS, Measure, share, times

LISTED_ROWS = 250
_LISTED_SCRIPTS = 12
_BY_GROUP = ("bytes_per_token", "fertility", "context_chars", "round_trip_share", "lost_share")


@dataclass(frozen=True)
class Row:
    label: str
    remark: str
    cells: list[str]


Tables = dict[str, list[Row]]


def measure_tables(entrants: Sequence[Entrant]) -> Tables:
    tables = {
        title: [
            Row(measure.label, measure.meaning, list(map(measure.show, entrants)))
            for measure in measures
            if any(measure.value(each) is not None for each in entrants)
        ]
        for title, measures in SECTIONS.items()
    }
    indents = [each.facts["indentation"] for each in entrants]
    tables["Tokens for an indent"] = [
        Row(
            name, "", [str(own["added_tokens"][name]) if own["kept"] else "lost" for own in indents]
        )
        for name in indents[0]["added_tokens"]
    ]
    return {title: rows for title, rows in tables.items() if rows}


def breakdowns(metrics: Metrics, entrants: Sequence[Entrant]) -> Tables:
    tables: Tables = {}
    groups = entrants[0].groups
    for key in _BY_GROUP * (len(groups) > 1):
        tables[f"{MEASURES[key].label}, by group"] = [
            Row(
                printable(group),
                format_size(groups[group]["bytes"]),
                [
                    MEASURES[key].cell(each.groups[group][key], lossy=each.groups[group]["lossy"])
                    for each in entrants
                ],
            )
            for group in largest_groups(entrants[0], LISTED_ROWS)
        ]
    by_language = [Measure("ratio", "Cost against the reference", times, flattered=True)]
    by_language += [MEASURES["price"]] * (metrics["price_per_million"] is not None)
    languages = [each.languages for each in entrants]
    for measure in by_language * bool(metrics["fairness"]):
        tables[f"{measure.label}, by language"] = [
            Row(
                printable(name),
                "",
                [
                    measure.cell(own[name][measure.key], lossy=own[name]["lossy"])
                    for own in languages
                ],
            )
            for name in dearest_languages(entrants)[:LISTED_ROWS]
        ]
    return tables


def vocabulary_tables(metrics: Metrics, entrants: Sequence[Entrant]) -> Tables:
    shares = [
        Counter({name: n / each.facts["vocab_size"] for name, n in each.facts["scripts"].items()})
        for each in entrants
    ]
    common = [name for name, _ in sum(shares, Counter[str]()).most_common(_LISTED_SCRIPTS)]
    tables = {
        "Share of tokens, by script": [
            Row(name, "", [share(own[name]) for own in shares]) for name in common
        ]
    }
    jaccard = {frozenset(pair["tokenizers"]): pair["jaccard"] for pair in metrics["overlap"]}

    def overlap(*pair: Entrant) -> str:
        value = jaccard.get(frozenset(each.facts["tokenizer"] for each in pair))
        return "–" if value is None else share(value)

    if jaccard:
        tables["Overlap: tokens in both, of those in either"] = [
            Row(f"{one.letter} · {one.short_name}", "", [overlap(one, other) for other in entrants])
            for one in entrants
        ]
    return tables
