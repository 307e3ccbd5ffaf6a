"""A dot plot: a row for each label, with a dot for each tokenizer, in up to three panels."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator
from rich.cells import cell_len

from tokenloom.views.report.drawing import (
    DOT,
    MUTED,
    RULE,
    WIDTH,
    draw_dot,
    new_axes,
    shortened,
    to_svg,
)
from tokenloom.views.report.entrants import Entrant

_LABEL_CELLS, _CELL_WIDTH, _RIGHT, _PADDING, _LANE = 16, 7.2, 8, 10, 13


@dataclass(frozen=True)
class Dot:
    entrant: Entrant
    value: float
    lossy: bool


def dot_panels(
    rows: Mapping[str, Sequence[Dot]],
    description: str,
    tick: Callable[[float], str],
    *,
    origin: float,
    panels: int = 3,
) -> list[Markup]:
    """The panels share one axis, with a line at `origin`. An origin of 1 makes it logarithmic."""
    place = math.log2 if origin == 1 else float
    places = [place(origin), *(place(dot.value) for dots in rows.values() for dot in dots)]
    margin = 0.05 * (max(places) - min(places) or 1)
    low, high = min(places) - margin, max(places) + margin
    if origin == 1:
        low, high = min(low, -0.1), max(high, 1.1)
    labels = {label: shortened(label, _LABEL_CELLS) for label in rows}
    left = 12 + _CELL_WIDTH * max(map(cell_len, labels.values()))
    apart = (DOT - 1) * (high - low) / (WIDTH - left - _RIGHT)

    def draw(names: Sequence[str]) -> Markup:
        lanes = [_lanes([place(dot.value) for dot in rows[name]], apart) for name in names]
        heights = [DOT + _PADDING + _LANE * max(row, default=0) for row in lanes]
        tall = len(rows) > 8 * panels
        axes = new_axes(sum(heights), left=left, right=_RIGHT, top=22 if tall else 4)
        axes.tick_params(labeltop=tall)
        top, middles = 0.0, []
        for name, own, height in zip(names, lanes, heights, strict=True):
            for dot, lane in zip(rows[name], own, strict=True):
                y = top + (DOT + _PADDING) / 2 + _LANE * lane
                draw_dot(axes, place(dot.value), y, dot.entrant, lossy=dot.lossy)
            middles.append(top + height / 2)
            top += height
            axes.axhline(top, color=RULE, linewidth=0.8, zorder=0, clip_on=False)
        axes.axvline(place(origin), color=MUTED, linewidth=0.8, zorder=1)
        axes.set(xlim=(low, high), ylim=(top, 0))
        axes.set_yticks(middles, [labels[name] for name in names])
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=origin == 1))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: tick(2**x if origin == 1 else x)))
        axes.grid(axis="x")
        return to_svg(axes, description)

    names = list(rows)
    each = math.ceil(len(names) / min(panels, math.ceil(len(names) / 4)))
    return [draw(names[start : start + each]) for start in range(0, len(names), each)]


def _lanes(places: Sequence[float], apart: float) -> list[int]:
    """A dot that would hide another moves down to the first free lane."""
    lanes: list[int] = []
    for place in places:
        taken = {lane for lane, at in zip(lanes, places, strict=False) if abs(at - place) < apart}
        lanes.append(next(lane for lane in count() if lane not in taken))
    return lanes
