"""Unicode scripts, and the tokens that occur only in text that has a character of one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import regex

from tokenloom.errors import UserError, suggest

# Only for suggestions: every name that Unicode has is taken.
_USUAL = (
    *("Arabic", "Armenian", "Bengali", "Cyrillic", "Devanagari", "Ethiopic", "Georgian", "Greek"),
    *("Han", "Hangul", "Hebrew", "Hiragana", "Katakana", "Latin", "Tamil", "Telugu", "Thai"),
)


class Scripts:
    def __init__(self, names: Sequence[str]) -> None:
        for name in names:
            if not _is_script(name):
                raise UserError(f"scripts: {name} is not a Unicode script. {suggest(name, _USUAL)}")
        self._members = "".join(rf"\p{{Script={name}}}" for name in names)
        self._character = regex.compile(f"[{self._members}]")

    def include(self, data: bytes) -> bool:
        """Whether all text that holds these bytes of UTF-8 has a character of the scripts."""
        if self._character.search(data.decode(errors="ignore")):
            return True
        return any(data[-length:] in self._beginnings for length in (1, 2, 3))

    @cached_property
    def _beginnings(self) -> set[bytes]:
        """The first bytes of a character that no assigned character of another script shares."""
        points = np.delete(np.arange(0x80, 0x110000, dtype="<u4"), slice(0xD780, 0xDF80))
        everything = points.tobytes().decode("utf-32-le")
        ours = self._character.findall(everything)
        others = regex.sub(rf"[{self._members}\p{{Cn}}]+", "", everything)
        return _beginnings_of("".join(ours)) - _beginnings_of(others)


def _is_script(name: str) -> bool:
    try:
        return bool(regex.fullmatch(r"[\w -]+", name) and regex.compile(rf"\p{{Script={name}}}"))
    except regex.error:
        return False


def _beginnings_of(characters: str) -> set[bytes]:
    # Each run of 64 code points differs in its last byte only.
    runs = np.unique(np.frombuffer(characters.encode("utf-32-le"), "<u4") & ~np.uint32(63))
    encoded = [chr(point).encode() for point in runs.tolist()]
    return {data[:length] for data in encoded for length in range(1, len(data))}
