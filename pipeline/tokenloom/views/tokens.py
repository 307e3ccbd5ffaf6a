"""Tokens in alternating colours, or between bars where there is no colour."""

from collections.abc import Sequence

from rich.text import Text

from tokenloom.measure.tokens import Span
from tokenloom.runtime.printable import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_STYLES = ("black on #56B4E9", "black on #E69F00", "black on #CC79A7", "black on #F0E442")


def coloured_tokens(spans: Sequence[Span], *, colour: bool) -> Text:
    """A character that takes several tokens has their number after it, as in 🦊×3."""
    texts = [printable(span.text) + f"×{len(span.ids)}" * (len(span.ids) > 1) for span in spans]
    if not colour:
        return Text("|".join(texts))
    return Text.assemble(*((text, _STYLES[i % len(_STYLES)]) for i, text in enumerate(texts)))
