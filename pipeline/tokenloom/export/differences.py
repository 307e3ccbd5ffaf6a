"""The narrow kinds of text on which a runtime's ids may differ, for those that several share."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    kind: str
    """Completes "except on text with"."""
    found_in: Callable[[str], object] = lambda text: False
    """Whether a text is of that kind, so that the check against the runtime leaves it out."""


def matching(kind: str, pattern: str) -> Difference:
    import regex

    return Difference(kind, regex.compile(pattern).search)


def containing(kind: str, texts: Iterable[str]) -> Difference:
    return Difference(kind, re.compile("|".join(map(re.escape, texts))).search)


def combining_marks() -> Difference:
    return matching("combining marks, which most Hindi, Tamil and Thai words have", r"\p{M}")


NOT_NFC = Difference(
    "characters that are not in NFC, such as an accent typed apart from its letter",
    lambda text: not unicodedata.is_normalized("NFC", text),
)
