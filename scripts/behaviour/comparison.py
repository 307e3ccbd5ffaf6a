"""The differences between two recordings, times aside."""

import difflib
import re

from behaviour.outputs import Recording

_SECONDS_IN_JSON = re.compile(r'"seconds": (\{[^}]*\}|[\d.]+)')
_SECONDS_IN_TEXT = re.compile(r"(?<= in )\d+\.\d(?= s\b)|(?<=\()\d+\.\d(?= s\))")
_MOST_LINES_COMPARED, _WIDEST_LINE = 2000, 400


def differences(old: Recording, new: Recording, most_lines: int) -> list[str]:
    """A short unified diff of each part that differs."""
    found = []
    for part in old | new:
        if part not in old or part not in new:
            side, sign, text = ("old", "-", old[part]) if part in old else ("new", "+", new[part])
            lines = [sign + line for line in text.splitlines()] if part.startswith("step") else []
            found += [f"--- {part}: only in {side}", *lines[-most_lines:]]
        elif old[part] != new[part] and (was := _timeless(old[part])) != (
            now := _timeless(new[part])
        ):
            lines = _diff(was.split("\n"), now.split("\n"))
            more = ["…"] if len(lines) > most_lines else []
            found += [f"--- {part}", *lines[:most_lines], *more]
    return found


def _timeless(text: str) -> str:
    text = _SECONDS_IN_JSON.sub(lambda match: re.sub(r": [\d.]+", ": <time>", match[0]), text)
    return _SECONDS_IN_TEXT.sub("<time>", text)


def _diff(old: list[str], new: list[str]) -> list[str]:
    """From the first line that differs, since a vocabulary is too long to compare whole."""
    pairs = enumerate(zip(old, new, strict=False))
    first = next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
    window = slice(max(first - 2, 0), first + _MOST_LINES_COMPARED)
    lines = list(difflib.unified_diff(old[window], new[window], lineterm="", n=2))[3:]
    return [f"@@ from line {window.start + 1} @@", *_shortened(lines)]


def _shortened(lines: list[str]) -> list[str]:
    return [line if len(line) <= _WIDEST_LINE else line[:_WIDEST_LINE] + " …" for line in lines]
