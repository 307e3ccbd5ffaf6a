"""A split as the one regular expression that tiktoken takes. It drops what that doesn't match."""

import re

from tokenloom.export.byte_level import split_name
from tokenloom.export.verdict import Refusal, quoted
from tokenloom.tokenizer.steps import Step, split_step

_REMEDY = "Train with a named pre_tokenizer such as qwen35, or with one plainer pattern."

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
    r"|\(\?:|\((?!\?)|[)|]|(?<!\()(?:[*+?][+?]?|\{\d{1,3}(?:,\d{0,3})?\})(?![*+?{])"
)


def one_pattern(splits: tuple[Step, ...]) -> str:
    name = split_name(splits)
    if name in _JOINED:
        return _JOINED[name]
    if not splits:
        return r"[\s\S]+"
    pattern = splits[0].get("pattern", {}).get("Regex")
    if splits != (split_step(pattern),):
        steps = ", ".join(step["type"] for step in splits)
        raise Refusal(f"tiktoken splits by one pattern, which can't stand for {steps}.", _REMEDY)
    if name:
        return pattern
    _require_portable(pattern)
    return rf"{pattern}|(?:(?!{pattern})[\s\S])+"  # what lies between matches is a piece too


def _require_portable(pattern: str) -> None:
    at, skeleton = 0, ""
    while at < len(pattern):
        if not (part := _PART.match(pattern, at)):
            raise Refusal(
                f"tiktoken may read the split's pattern otherwise from {quoted(pattern[at:])} on.",
                _REMEDY,
            )
        skeleton += {"behind": "(?:)", "ahead": "(?:|", "text": "a"}.get(
            part.lastgroup or "", part[0]
        )
        at = part.end()
    if re.match(skeleton, ""):
        raise Refusal("The split's pattern can match nothing, which tiktoken can't take.", _REMEDY)
