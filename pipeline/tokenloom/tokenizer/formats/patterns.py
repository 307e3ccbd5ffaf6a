"""Between a split and the one pattern that tiktoken takes, which drops what it doesn't match."""

import re

from tokenloom.tokenizer.pipeline import BYTE_SPLITS, byte_splits, split_name
from tokenloom.tokenizer.steps import Step, split_step

# In the patterns that stand for several splits, each part keeps to what the earlier splits left.
_CJK = "一-龥぀-ゟ゠-ヿ"
_JOINED = {
    "smollm": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+",
    "deepseek": "|".join(
        [
            r"\p{N}{1,3}",
            r"[CJK&&[^\p{L}\p{P}\p{S}]]?[CJK&&[\p{L}\p{M}]]+",
            r"[CJK&&[\p{P}\p{S}]]+",
            r"(?:[CJK&&[^\p{L}\p{M}\p{P}\p{S}]](?![CJK&&[\p{L}\p{M}]]))+",
            r"[!-/:-@\[-`{-~][A-Za-z]+",
            r"[^\r\n\p{L}\p{P}\p{S}\p{N}CJK]?[\p{L}\p{M}&&[^CJK]]+",
            r" ?[\p{P}\p{S}&&[^CJK]]+[\r\n]*",
            r"\s*[\r\n]+|\s+(?![^\s\p{N}CJK])|\s+",
            r"(?:[^\s\p{L}\p{M}\p{P}\p{S}\p{N}CJK](?![\p{L}\p{M}&&[^CJK]]))+",
        ]
    ).replace("CJK", _CJK),
}

# The syntax that Oniguruma and tiktoken's fancy-regex read alike. They differ on ^, $, \w, \b, \h,
# flags, POSIX classes and {1,3}+, among others.
_ESCAPE = r"\\[pP]\{[LMNPSZC][a-z]?\}|\\[sSdDrntf]|\\[-!-,./:;=?@\[-^{-~]"
_CHARACTER = rf"{_ESCAPE}|\[\^?(?:{_ESCAPE}|(?!--|~~|&&)[^\[\]\\])+\]|[^\\\[\](){{}}|*+?^$]"
_CONTRACTIONS = "|".join(map(re.escape, ["(?i:'s|'t|'re|'ve|'m|'ll|'d)", "(?i:[sdmt]|ll|ve|re)"]))
_PART = re.compile(
    rf"(?P<behind>\(\?<[=!](?:{_CHARACTER})\))|(?P<ahead>\(\?[=!])"
    rf"|(?P<text>{_CONTRACTIONS}|{_CHARACTER})"
    r"|\(\?[:>]|\\z|\((?!\?)|[)|]|(?<!\()(?:[*+?][+?]?|\{\d{1,3}(?:,\d{0,3})?\})(?![*+?{])"
)
_WHOLE_TEXT = r"[\s\S]+"
_WITH_GAPS = re.compile(r"(.*)\|\(\?:\(\?!\1\)\[\\s\\S\]\)\+", re.DOTALL)
# tiktoken's own patterns use these two, which Oniguruma spells otherwise.
_POSSESSIVE_RANGE = re.compile(rf"((?:{_CHARACTER})\{{\d+,\d*\}})\+")
_END = re.compile(r"\$(?=[|)]|\Z)")


def pattern_of(splits: tuple[Step, ...]) -> str | None:
    """The pattern with which tiktoken cuts as these steps do. None if they take several."""
    name = split_name(splits)
    if name in _JOINED:
        return _JOINED[name]
    if not splits:
        return _WHOLE_TEXT
    if (pattern := splits[0].regex) is None:
        return None
    if name:
        return pattern
    if splits == (_only_matches(pattern),):
        return _portable(pattern)
    if splits == (split_step(pattern),):  # what lies between matches is a piece too
        return rf"{_portable(pattern)}|(?:(?!{pattern})[\s\S])+"
    return None


def splits_for(pattern: str) -> tuple[Step, ...]:
    """The reverse of `pattern_of`. Both raise `ValueError` for syntax that the two read apart."""
    for splits in ((), *map(byte_splits, BYTE_SPLITS)):
        if pattern == pattern_of(splits):
            return splits
    if with_gaps := _WITH_GAPS.fullmatch(pattern):
        return (split_step(_portable(with_gaps[1])),)
    respelt = _POSSESSIVE_RANGE.sub(r"(?>\1)", _END.sub(r"\\z", pattern))
    return (_only_matches(_portable(respelt)),)


def _only_matches(pattern: str) -> Step:
    return split_step(pattern).with_settings(behavior="Removed", invert=True)


def _portable(pattern: str) -> str:
    at, skeleton = 0, ""
    while at < len(pattern):
        if not (part := _PART.match(pattern, at)):
            rest = pattern[at : at + 40]
            raise ValueError(f"tiktoken may read the split's pattern otherwise from {rest!r} on")
        skeleton += {"behind": "(?:)", "ahead": "(?:|", "text": "a"}.get(
            part.lastgroup or "", part[0].replace(r"\z", r"\Z")
        )
        at = part.end()
    try:
        matches_nothing = re.match(skeleton, "")
    except re.error as error:
        raise ValueError(f"tiktoken's pattern is no regular expression: {error.msg}") from error
    if matches_nothing:
        raise ValueError("tiktoken can't take a pattern that can match nothing")
    return pattern
