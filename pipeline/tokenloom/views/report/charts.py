"""The report's charts, as inline SVG. A panel is as wide as a phone, and its text stays text."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from statistics import median

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator
from rich.cells import cell_len
from rich.text import Text

from tokenloom.errors import printable
from tokenloom.measure.evaluation.records import Loss
from tokenloom.runtime.process import STATE_LOCK
from tokenloom.views.report.results import (
    LANGUAGE_COST,
    MEASURES,
    SECTIONS,
    Label,
    Measure,
    TokenizerMetrics,
    called,
    largest_groups,
)

_CHARTED_ROWS = 66

_LABEL_CELLS, _CELL_WIDTH, _RIGHT, _PADDING, _LANE = 16, 7.2, 8, 10, 13

_WIDTH = 340
_DOT = 15
_INK, _MUTED, _RULE = "#1c2128", "#59636e", "#e3e6ea"
_POINTS_AN_INCH = 72
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tokenloom",  # the same ids in every run
    "text.parse_math": False,
    "font.size": 11.5,
    "text.color": _INK,
    "axes.labelcolor": _MUTED,
    "axes.axisbelow": True,
    "grid.color": _RULE,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
    "xtick.labelcolor": _MUTED,
    "ytick.labelcolor": _INK,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    panels: list[Markup]


@contextmanager
def _drawing() -> Iterator[None]:
    # The style ignores matplotlibrc. It and the filters are the whole process's.
    with STATE_LOCK, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws them
        yield


def draw_charts(
    tokenizers: Sequence[TokenizerMetrics], baseline: str | None
) -> tuple[list[Chart], list[Chart]]:
    """The small charts of the overview, and the wide ones by group and by language."""
    with _drawing():
        several = len(tokenizers) > 1
        overview = [_efficiency_chart(tokenizers), _size_chart(tokenizers)] if several else []
        overview.append(_robustness_chart(tokenizers))
        wide = []
        if len(tokenizers[0].groups) > 1:
            against = called(baseline, tokenizers) if baseline and several else None
            wide = [_baseline_chart(tokenizers, against) if against else _group_chart(tokenizers)]
        if tokenizers[0].fairness:
            wide.append(_fairness_chart(tokenizers))
    return overview, wide


def dearest_languages(tokenizers: Sequence[TokenizerMetrics]) -> list[str]:
    tables = [each.languages for each in tokenizers]

    def cost(language: str) -> float:
        rows = [table[language] for table in tables]
        return median([row["ratio"] or 0 for row in rows if not row["lossy"]] or [0])

    return sorted(tables[0], key=cost, reverse=True)


@dataclass(frozen=True)
class _Dot:
    tokenizer: Label
    value: float
    lossy: bool


def _efficiency_chart(tokenizers: Sequence[TokenizerMetrics]) -> Chart:
    rate = MEASURES["bytes_per_token"]
    ranked = sorted(tokenizers, key=lambda each: (each.total["lossy"], each.total["tokens"]))
    values = [rate.value(each) or 0 for each in ranked]
    axes = _new_axes(min(max(260, 42 * len(ranked)), 64 * len(ranked)), left=1, right=52, bottom=0)
    for row, (each, value) in enumerate(zip(ranked, values, strict=True)):
        hollow = {"color": "#fff", "hatch": "////"} if each.total["lossy"] else {}
        look = {"color": each.colour, "edgecolor": each.colour} | hollow
        axes.barh(row + 0.66, value, 0.32, **look)  # type: ignore[arg-type]
        axes.text(0, row + 0.38, f"{each.letter} · {_fitted(each.short_name, 42)}")
        beside = {"xytext": (6, 0), "textcoords": "offset points", "va": "center_baseline"}
        axes.annotate(rate.show(each), (value, row + 0.66), weight=700, **beside)  # type: ignore[arg-type]
    axes.set(xlim=(0, max(values) or 1), ylim=(len(ranked), 0), xticks=[], yticks=[])
    return Chart(rate.label, "More is better.", [_to_svg(axes, "Bytes per token, as bars")])


def _size_chart(tokenizers: Sequence[TokenizerMetrics]) -> Chart:
    label = (
        "embedding parameters" if tokenizers[0].facts["embedding_parameters"] else "vocabulary size"
    )
    points = [
        (each.facts["embedding_parameters"] or each.facts["vocab_size"], each.total["tokens"], each)
        for each in tokenizers
    ]
    frontier: list[tuple[int, int]] = []
    for size, tokens, each in sorted(points, key=lambda point: point[:2]):
        if not each.total["lossy"] and (not frontier or tokens < frontier[-1][1]):
            frontier.append((size, tokens))
    axes = _new_axes(220, left=62, bottom=42)
    axes.plot([x for x, _ in frontier], [y for _, y in frontier], color=_MUTED, linewidth=1.2)
    for size, tokens, each in points:
        _draw_dot(axes, size, tokens, each, lossy=each.total["lossy"])
    axes.margins(0.1)
    axes.set(xlim=(0, 1.1 * max(size for size, _, _ in points)), xlabel=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelcolor=_MUTED)
    axes.grid()
    caption = "Lower is better. The line joins those that no smaller one beats."
    return Chart("Tokens against size", caption, [_to_svg(axes, f"Tokens against {label}")])


def _robustness_chart(tokenizers: Sequence[TokenizerMetrics]) -> Chart:
    rows = {
        measure.label: [
            _Dot(each, 100 * value, each.total["lossy"])
            for each in tokenizers
            if (value := measure.value(each)) is not None
        ]
        for measure in SECTIONS["Robustness"]
        if measure.key not in ("nfc_change", "nfkc_change")  # most text is in those forms already
    }
    title = "Change in tokens when the text is rewritten"
    panels = _dot_panels(rows, title, "{:g}%".format, origin=0, panels=1)
    return Chart("Robustness", f"{title}. Nearer 0 is steadier.", panels)


def _group_chart(tokenizers: Sequence[TokenizerMetrics]) -> Chart:
    groups = largest_groups(tokenizers[0], _CHARTED_ROWS)
    rows = _dots(
        tokenizers, [each.groups for each in tokenizers], groups, MEASURES["bytes_per_token"]
    )
    caption = f"Further right is better. Largest group first{_first_of(len(tokenizers[0].groups))}."
    title = "Bytes per token, by group"
    wide = any(dot.value > 25 for dots in rows.values() for dot in dots)
    panels = _dot_panels(rows, title, "{:g}".format, origin=1 if wide else 0)
    return Chart(title, f"{caption} The axis is logarithmic." if wide else caption, panels)


def _baseline_chart(tokenizers: Sequence[TokenizerMetrics], baseline: TokenizerMetrics) -> Chart:
    changes = {
        group: [
            (each, each.groups[group]["tokens_change"] or 0, each.groups[group]["lossy"])
            for each in tokenizers
            if each is not baseline
        ]
        for group in largest_groups(baseline, len(baseline.groups))
    }
    return change_chart(f"Tokens against {_fitted(baseline.short_name, 42)}, by group", changes)


def change_chart(title: str, changes: Mapping[str, Sequence[tuple[Label, float, bool]]]) -> Chart:
    """For each group, each tokenizer's relative change, and whether it loses text there."""
    rows = {
        group: [_Dot(each, 100 * value, lossy) for each, value, lossy in changes[group]]
        for group in list(changes)[:_CHARTED_ROWS]
    }
    caption = f"Further left is better. Largest group first{_first_of(len(changes))}."
    with _drawing():
        return Chart(title, caption, _dot_panels(rows, title, "{:g}%".format, origin=0))


def _fairness_chart(tokenizers: Sequence[TokenizerMetrics]) -> Chart:
    languages = dearest_languages(tokenizers)
    rows = _dots(
        tokenizers,
        [each.languages for each in tokenizers],
        languages[:_CHARTED_ROWS],
        LANGUAGE_COST,
    )
    references = {each.fairness["reference"] for each in tokenizers if each.fairness}
    reference = _fitted(references.pop(), 30) if len(references) == 1 else "the cheapest language"
    title = "What the same text costs in each language"
    caption = (
        f"Tokens against those for {reference}, on a logarithmic axis. Nearer 1× is fairer. "
        f"Dearest language first{_first_of(len(languages))}."
    )
    return Chart(title, caption, _dot_panels(rows, title, _times, origin=1))


def _times(ratio: float) -> str:
    return f"{ratio:g}×" if ratio >= 1 else f"1/{1 / ratio:g}×"


def _first_of(rows: int) -> str:
    return f", {_CHARTED_ROWS} of {rows:,}" if rows > _CHARTED_ROWS else ""


def _dots(
    tokenizers: Sequence[TokenizerMetrics],
    tables: Sequence[Mapping[str, Loss]],
    names: list[str],
    measure: Measure,
) -> dict[str, list[_Dot]]:
    return {
        name: [
            _Dot(each, value, table[name]["lossy"])
            for each, table in zip(tokenizers, tables, strict=True)
            if (value := measure.value_in(table[name]))
        ]
        for name in names
    }


def _dot_panels(
    rows: Mapping[str, Sequence[_Dot]],
    description: str,
    tick: Callable[[float], str],
    *,
    origin: float,
    panels: int = 3,
) -> list[Markup]:
    """A dot plot with a row for each label, spread over up to `panels` panels.

    They share one axis, with a line at `origin`. An origin of 1 makes it logarithmic.
    """
    place = math.log2 if origin == 1 else float
    places = [place(origin), *(place(dot.value) for dots in rows.values() for dot in dots)]
    margin = 0.05 * (max(places) - min(places) or 1)
    low, high = min(places) - margin, max(places) + margin
    if origin == 1:
        low, high = min(low, -0.1), max(high, 1.1)
    labels = {label: _fitted(label, _LABEL_CELLS) for label in rows}
    left = 12 + _CELL_WIDTH * max(map(cell_len, labels.values()))
    apart = (_DOT - 1) * (high - low) / (_WIDTH - left - _RIGHT)

    def draw(names: Sequence[str]) -> Markup:
        lanes = [_lanes([place(dot.value) for dot in rows[name]], apart) for name in names]
        heights = [_DOT + _PADDING + _LANE * max(row, default=0) for row in lanes]
        tall = len(rows) > 8 * panels
        axes = _new_axes(sum(heights), left=left, right=_RIGHT, top=22 if tall else 4)
        axes.tick_params(labeltop=tall)
        top, middles = 0.0, []
        for name, own, height in zip(names, lanes, heights, strict=True):
            for dot, lane in zip(rows[name], own, strict=True):
                y = top + (_DOT + _PADDING) / 2 + _LANE * lane
                _draw_dot(axes, place(dot.value), y, dot.tokenizer, lossy=dot.lossy)
            middles.append(top + height / 2)
            top += height
            axes.axhline(top, color=_RULE, linewidth=0.8, zorder=0, clip_on=False)
        axes.axvline(place(origin), color=_MUTED, linewidth=0.8, zorder=1)
        axes.set(xlim=(low, high), ylim=(top, 0))
        axes.set_yticks(middles, [labels[name] for name in names])
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=origin == 1))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: tick(2**x if origin == 1 else x)))
        axes.grid(axis="x")
        return _to_svg(axes, description)

    names = list(rows)
    each = math.ceil(len(names) / min(panels, math.ceil(len(names) / 4)))
    return [draw(names[start : start + each]) for start in range(0, len(names), each)]


def _lanes(places: Sequence[float], apart: float) -> list[int]:
    """The lane of each dot in its row. One that would hide another moves down to a free one."""
    lanes: list[int] = []
    for place in places:
        taken = {lane for lane, at in zip(lanes, places, strict=False) if abs(at - place) < apart}
        lanes.append(next(lane for lane in count() if lane not in taken))
    return lanes


def _new_axes(
    height: float, *, left: float, right: float = 14, top: float = 4, bottom: float = 22
) -> Axes:
    """Axes in a new figure. Sizes are in points, and `height` is that of the plot alone."""
    full = height + top + bottom
    figure = Figure((_WIDTH / _POINTS_AN_INCH, full / _POINTS_AN_INCH))
    return figure.add_axes(
        (left / _WIDTH, bottom / full, 1 - (left + right) / _WIDTH, height / full)
    )


def _draw_dot(axes: Axes, x: float, y: float, tokenizer: Label, *, lossy: bool) -> None:
    """The tokenizer's letter in a disc, which is hollow where it loses text."""
    face, ink = ("#fff", _MUTED) if lossy else (tokenizer.colour, tokenizer.ink)
    edge = tokenizer.colour if lossy else "#fff"
    axes.plot(x, y, "o", ms=_DOT, mfc=face, mec=edge, mew=1.2 if lossy else 0.6, clip_on=False)
    axes.text(
        x, y, tokenizer.letter, color=ink, size=9.5, weight=700, ha="center", va="center_baseline"
    )


def _fitted(label: str, cells: int) -> str:
    """The label, cut to a width in terminal cells."""
    text = Text(printable(label))
    text.truncate(cells, overflow="ellipsis")
    return text.plain


def _to_svg(axes: Axes, description: str) -> Markup:
    drawn, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(drawn, format="svg", metadata=unsigned, transparent=True)
    box, body = re.split(r'<svg [^>]*viewBox="([^"]*)"[^>]*>', drawn.getvalue(), maxsplit=1)[1:]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # they would repeat from chart to chart
    opening = Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(box, description)
    return opening + Markup(body)  # Matplotlib has escaped the labels
