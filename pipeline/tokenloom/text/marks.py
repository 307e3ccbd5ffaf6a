"""Whether a split cuts words at combining marks, and the least change that stops it."""

import re
from collections.abc import Sequence

from tokenloom.text.parts import Step, pieces, word_splitter

_MARKED_WORDS = ("தமிழ்", "किताब", "น้ำดื่ม", "re\u0301sume\u0301")
# A run of letters, or else an escape or a class, inside which nothing is to change.
_LETTERS = re.compile(r"(\\p\{L\}\+)|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def cuts_at_marks(splits: Sequence[Step]) -> bool:
    splitter = word_splitter([], splits)
    return any(len(pieces(splitter, word)) > 1 for word in _MARKED_WORDS)


def keeping_marks(pattern: str) -> str:
    """A run of letters goes on through marks. Other marks, as in emoji, are cut as before."""
    return _LETTERS.sub(lambda found: r"\p{L}[\p{L}\p{M}]*" if found[1] else found[0], pattern)


def step_keeping_marks(step: Step) -> Step:
    if step["type"] != "Split" or "Regex" not in step["pattern"]:
        return step
    return step | {"pattern": {"Regex": keeping_marks(step["pattern"]["Regex"])}}
