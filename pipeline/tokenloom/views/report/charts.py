"""The report's charts, each with its title and a line on how to read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from markupsafe import Markup
from matplotlib.ticker import EngFormatter, MaxNLocator

from tokenloom.views.report.dots import Dot, dot_panels
from tokenloom.views.report.drawing import MUTED, draw_dot, new_axes, shortened, to_svg
from tokenloom.views.report.entrants import Entrant, Figures, largest_groups
from tokenloom.views.report.measures import MEASURES, SECTIONS

CHARTED_ROWS = 66


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    panels: list[Markup]


def efficiency_chart(entrants: Sequence[Entrant]) -> Chart:
    rate = MEASURES["bytes_per_token"]
    ranked = sorted(entrants, key=lambda each: (each.total["lossy"], each.total["tokens"]))
    values = [rate.value(each) or 0 for each in ranked]
    axes = new_axes(min(max(260, 42 * len(ranked)), 64 * len(ranked)), left=1, right=52, bottom=0)
    for row, (each, value) in enumerate(zip(ranked, values, strict=True)):
        hollow = {"color": "#fff", "hatch": "////"} if each.total["lossy"] else {}
        look = {"color": each.colour, "edgecolor": each.colour} | hollow
        axes.barh(row + 0.66, value, 0.32, **look)  # type: ignore[arg-type]
        axes.text(0, row + 0.38, f"{each.letter} · {shortened(each.short_name, 42)}")
        beside = {"xytext": (6, 0), "textcoords": "offset points", "va": "center_baseline"}
        axes.annotate(rate.show(each), (value, row + 0.66), weight=700, **beside)  # type: ignore[arg-type]
    axes.set(xlim=(0, max(values) or 1), ylim=(len(ranked), 0), xticks=[], yticks=[])
    return Chart(rate.label, "More is better.", [to_svg(axes, "Bytes per token, as bars")])


def size_chart(entrants: Sequence[Entrant]) -> Chart:
    priced = bool(entrants[0].facts["embedding_parameters"])
    key, label = ("embedding_parameters", "embedding parameters")
    if not priced:
        key, label = "vocab_size", "vocabulary size"
    points = [(each.facts[key], each.total["tokens"], each) for each in entrants]
    frontier: list[tuple[int, int]] = []
    for size, tokens, each in sorted(points, key=lambda point: point[:2]):
        if not each.total["lossy"] and (not frontier or tokens < frontier[-1][1]):
            frontier.append((size, tokens))
    axes = new_axes(220, left=62, bottom=42)
    axes.plot([x for x, _ in frontier], [y for _, y in frontier], color=MUTED, linewidth=1.2)
    for size, tokens, each in points:
        draw_dot(axes, size, tokens, each, lossy=each.total["lossy"])
    axes.margins(0.1)
    axes.set(xlim=(0, 1.1 * max(size for size, _, _ in points)), xlabel=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelcolor=MUTED)
    axes.grid()
    caption = "Lower is better. The line joins those that no smaller one beats."
    return Chart("Tokens against size", caption, [to_svg(axes, f"Tokens against {label}")])


def robustness_chart(entrants: Sequence[Entrant]) -> Chart:
    rows = {
        measure.label: [
            Dot(each, 100 * value, each.total["lossy"])
            for each in entrants
            if (value := measure.value(each)) is not None
        ]
        for measure in SECTIONS["Robustness"]
        if measure.key not in ("nfc_change", "nfkc_change")  # most text is in those forms already
    }
    title = "Change in tokens when the text is rewritten"
    panels = dot_panels(rows, title, "{:g}%".format, origin=0, panels=1)
    return Chart("Robustness", f"{title}. Nearer 0 is steadier.", panels)


def group_chart(entrants: Sequence[Entrant]) -> Chart:
    groups = largest_groups(entrants[0], CHARTED_ROWS)
    rows = _dots(entrants, [each.groups for each in entrants], groups, "bytes_per_token")
    caption = f"Further right is better. Largest group first{_first_of(len(entrants[0].groups))}."
    title = "Bytes per token, by group"
    wide = any(dot.value > 25 for dots in rows.values() for dot in dots)
    panels = dot_panels(rows, title, "{:g}".format, origin=1 if wide else 0)
    return Chart(title, caption + " The axis is logarithmic." * wide, panels)


def fairness_chart(entrants: Sequence[Entrant]) -> Chart:
    languages = dearest_languages(entrants)
    rows = _dots(entrants, [each.languages for each in entrants], languages[:CHARTED_ROWS], "ratio")
    references = {each.fairness["reference"] for each in entrants}
    reference = shortened(references.pop(), 30) if len(references) == 1 else "the cheapest language"
    title = "What the same text costs in each language"
    caption = (
        f"Tokens against those for {reference}, on a logarithmic axis. Nearer 1× is fairer. "
        f"Dearest language first{_first_of(len(languages))}."
    )
    return Chart(title, caption, dot_panels(rows, title, _times, origin=1))


def dearest_languages(entrants: Sequence[Entrant]) -> list[str]:
    tables = [each.languages for each in entrants]

    def cost(language: str) -> float:
        rows = [table[language] for table in tables]
        return median([row["ratio"] or 0 for row in rows if not row["lossy"]] or [0])

    return sorted(tables[0], key=cost, reverse=True)


def _times(ratio: float) -> str:
    return f"{ratio:g}×" if ratio >= 1 else f"1/{1 / ratio:g}×"


def _first_of(rows: int) -> str:
    return f", {CHARTED_ROWS} of {rows:,}" * (rows > CHARTED_ROWS)


def _dots(
    entrants: Sequence[Entrant], tables: Sequence[Mapping[str, Figures]], names: list[str], key: str
) -> dict[str, list[Dot]]:
    return {
        name: [
            Dot(each, table[name][key], table[name]["lossy"])
            for each, table in zip(entrants, tables, strict=True)
            if table[name][key]
        ]
        for name in names
    }
