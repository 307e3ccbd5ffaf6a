"""Tokens in alternating colours, or between bars where there is no colour."""

import unicodedata
from collections.abc import Sequence

from rich.text import Text

from tokenloom.measure.tokens import Span
from tokenloom.runtime.printable import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart. Black reads well on each.
PALETTE = ("#56B4E9", "#E69F00", "#CC79A7", "#F0E442")

_MARKS = {" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"}
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp", "Zs")


def legible(text: str) -> str:
    """`text` with a mark for each space and line end, and an escape for all else that is unseen."""
    shown = "".join(_MARKS.get(char) or _escaped(char) for char in text)
    # A mark without its letter would sit on whatever is printed before it.
    return f"◌{shown}" if shown and unicodedata.category(shown[0])[0] == "M" else shown


def _escaped(char: str) -> str:
    mistakable = char in _MARKS.values() or char == "\ufffd"
    return ascii(char)[1:-1] if mistakable or unicodedata.category(char) in _UNSEEN else char


def times(span: Span) -> str:
    """The mark of a span that takes several tokens, as in 🦊×3. Empty for one token."""
    return f"×{len(span.ids)}" if len(span.ids) > 1 else ""


def style_of(index: int) -> str:
    return f"black on {PALETTE[index % len(PALETTE)]}"


def coloured_tokens(spans: Sequence[Span], *, colour: bool) -> Text:
    texts = [printable(span.text) + times(span) for span in spans]
    if not colour:
        return Text("|".join(texts))
    return Text.assemble(*((text, style_of(index)) for index, text in enumerate(texts)))
