"""Refuse a regular expression that takes without end on ordinary text, before any is read."""

import re
from collections.abc import Sequence

from tokenizers import Regex, pre_tokenizers

from tokenloom.errors import UserError, shortened
from tokenloom.runtime.child import BriefChild, TooSlow
from tokenloom.runtime.process import is_panic

# Runs of these, each with an ending that makes a match fail late.
_UNITS = ("a", "A", "1", " ", "\n", "\t", ".", "-", "é", "я", "字", "ก", "\u0301", "🦊")
_PHRASES = ("word ", "Word, ", "aB", "a1", "1,", "1.", "a-", "a_", "a/", "a.", "a'", " \n", "\r\n")
_ENDINGS = ("", "\0", "!", "a")
_RUN = 64


def check_patterns(patterns: Sequence[str]) -> None:
    """The engine gives up by a panic, which prints, so the patterns are tried in a child."""
    if not patterns:
        return
    with BriefChild() as child:
        try:
            found = child.call(_first_to_give_up, patterns)
        except TooSlow:
            found = " or ".join(patterns), "a long run of like characters"
    if found:
        raise UserError(
            f"The pattern {shortened(found[0], 200)} (pre_tokenizer.pattern, or a step of the "
            f"normalizer or base) backtracks without end on {found[1]}.\nRewrite it so that a "
            "text can match in only one way: no repeat inside a repeat, as in (a+)+."
        )


def _first_to_give_up(patterns: Sequence[str]) -> tuple[str, str] | None:
    for pattern in patterns:
        split = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str
        literals = re.findall(r"\w+", re.sub(r"\\[pP]\{\w+\}|\\\w", " ", pattern))
        own = [*sorted(set(pattern))[:200], *literals[:50]]
        for unit in dict.fromkeys([*_PHRASES, *_UNITS, *own]):
            # The engine only tries a text that has what the pattern spells out, somewhere.
            for text in (unit * _RUN + ending for ending in (*_ENDINGS, f"\0{pattern}\n")):
                try:
                    split(text)
                except BaseException as error:
                    if not is_panic(error):
                        raise
                    return pattern, f"text such as {shortened(text, 30)!r}"
    return None
