"""Matplotlib to inline SVG. A panel is as wide as a phone, and its text stays text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.text import Text

from tokenloom.runtime.printable import printable
from tokenloom.views.report.entrants import Entrant

WIDTH = 340
DOT = 15
INK, MUTED, RULE = "#1c2128", "#59636e", "#e3e6ea"
_POINTS_AN_INCH = 72
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tokenloom",  # the same ids in every run
    "text.parse_math": False,
    "font.size": 11.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "grid.color": RULE,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": INK,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """The user's own matplotlibrc has no say."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws them
        yield


def new_axes(
    height: float, *, left: float, right: float = 14, top: float = 4, bottom: float = 22
) -> Axes:
    """Sizes are in points, and `height` is that of the plot alone."""
    full = height + top + bottom
    figure = Figure((WIDTH / _POINTS_AN_INCH, full / _POINTS_AN_INCH))
    return figure.add_axes((left / WIDTH, bottom / full, 1 - (left + right) / WIDTH, height / full))


def draw_dot(axes: Axes, x: float, y: float, entrant: Entrant, *, lossy: bool) -> None:
    """The tokenizer's letter in a disc, which is hollow where it loses text."""
    face, ink = ("#fff", MUTED) if lossy else (entrant.colour, entrant.ink)
    edge = entrant.colour if lossy else "#fff"
    axes.plot(x, y, "o", ms=DOT, mfc=face, mec=edge, mew=1.2 if lossy else 0.6, clip_on=False)
    axes.text(
        x, y, entrant.letter, color=ink, size=9.5, weight=700, ha="center", va="center_baseline"
    )


def shortened(label: str, cells: int) -> str:
    text = Text(printable(label))
    text.truncate(cells, overflow="ellipsis")
    return text.plain


def to_svg(axes: Axes, description: str) -> Markup:
    drawn, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(drawn, format="svg", metadata=unsigned, transparent=True)
    box, body = re.split(r'<svg [^>]*viewBox="([^"]*)"[^>]*>', drawn.getvalue(), maxsplit=1)[1:]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # they would repeat from chart to chart
    opening = Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(box, description)
    return opening + Markup(body)  # Matplotlib has escaped the labels
