"""The rules by which a source's records become documents: its keys, checked and parsed.

`corpus.where` is parsed, never run as code. `corpus.drop` runs in RE2, which never backtracks.
"""

import ast
import codecs
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import text_array
from tokenloom.corpus.faults import BrokenInput, redacted_reason
from tokenloom.corpus.files import File
from tokenloom.corpus.sources import CorpusSource, as_tuple
from tokenloom.errors import UserError

SplitsCleanly = Callable[[str, str], bool]
"""Given the text on either side of a cut, whether no pre-token spans it."""

BY_FILE = "file"

Value = str | int | float | bool | None

_COMPARISON = re.compile(r"([^<>=!]+?)(==|!=|<=|>=|<|>|=|\snot in\b|\sin\b)(.+)", re.DOTALL)
_BARE_WORD = re.compile(r"[\w./:+-]+")
_CONSTANTS: dict[str, Value] = {"true": True, "false": False, "null": None}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Comparison:
    """One condition of `corpus.where`."""

    column: str
    sign: str
    """One of `<`, `<=`, `>`, `>=`, `in` and `not in`; equality is `in` with one value."""
    values: tuple[Value, ...]

    def holds(self, cell: object) -> bool:
        """Whether the cell meets it. As in SQL, a null or empty cell meets only `== null`."""
        if cell is None or cell != cell or (cell == "" and "" not in self.values):
            return self.sign == "in" and None in self.values
        values = [value for value in self.values if value is not None]
        if self.sign in _ORDERS:
            return _ORDERS[self.sign](self._as_type_of(values[0], cell), values[0])
        found = any(self._as_type_of(value, cell) == value for value in values)
        return found == (self.sign == "in")

    def _as_type_of(self, value: Value, cell: Any) -> Value:
        """The cell as the type of the value, since CSV has only strings."""
        try:
            if isinstance(cell, list | dict):
                raise TypeError
            if isinstance(value, str):
                return cell.isoformat() if isinstance(cell, date) else str(cell)
            if isinstance(value, bool):
                return _TRUTHS[str(cell).strip().lower()]
            if isinstance(cell, int) or (isinstance(cell, str) and cell.isdecimal()):
                return int(cell)
            return float(cell)
        except (KeyError, TypeError, ValueError):
            cause, remedy = f"{self.column} can't be compared with {value!r}", "Check corpus.where"
            if isinstance(cell, str) and cell.replace(",", "", 1).lstrip("-").isdecimal():
                cause, remedy = f"{cause}, as it has a comma", "Save numbers with a point"
            raise BrokenInput(cause, remedy) from None


@dataclass(frozen=True)
class Rules:
    """What to take from each record of a source, and what to leave out.

    Its `repr`, with that of `Comparison`, is part of a shard's identity. If a name or a field of
    either changes, no interrupted count resumes.
    """

    columns: tuple[str, ...]
    group: str
    group_by: str | None
    where: tuple[Comparison, ...]
    drop: tuple[str, ...]
    max_bytes: int | None
    max_document_bytes: int | None
    encoding: str
    skip: bool
    splits_cleanly: SplitsCleanly = field(repr=False, compare=False)

    @property
    def group_column(self) -> str | None:
        return None if self.group_by == BY_FILE else self.group_by

    @property
    def plain(self) -> bool:
        """Whether one column is all that is needed of a row."""
        return len(self.columns) == 1 and not self.where and not self.group_column

    def group_of(self, file: File) -> str:
        """The group of a file's documents, unless a column names it."""
        return file.stem if self.group_by == BY_FILE else self.group

    def needed_columns(self) -> list[tuple[str, str]]:
        """Each column that is read, with the key that names it."""
        needed = [(column, "column") for column in self.columns]
        needed += [(comparison.column, "where") for comparison in self.where]
        return [*needed, (self.group_column, "group_by")] if self.group_column else needed


def rules_for(source: CorpusSource, splits_cleanly: SplitsCleanly) -> Rules:
    config = source.config
    for pattern in config.drop:
        _check_pattern(pattern)
    return Rules(
        columns=tuple(dict.fromkeys(as_tuple(config.column))),
        group=source.group,
        group_by=config.group_by,
        where=tuple(map(parse_comparison, config.where)),
        drop=tuple(config.drop),
        max_bytes=config.max_bytes,
        max_document_bytes=config.max_document_bytes,
        encoding=_canonical_encoding(config.encoding),
        skip=config.on_error == "skip",
        splits_cleanly=splits_cleanly,
    )


def parse_comparison(text: str) -> Comparison:
    """Parse one entry of `corpus.where`.

    >>> parse_comparison("lang in [en, 'zh-Hant']")
    Comparison(column='lang', sign='in', values=('en', 'zh-Hant'))
    """
    try:
        if not (match := _COMPARISON.fullmatch(text.strip())):
            raise ValueError
        column, sign, right = (part.strip() for part in match.groups())
        if sign.endswith("in"):
            return Comparison(column, sign, _parse_list(right))
        value = _parse_value(right)
        if sign in _ORDERS and value is None:
            raise ValueError
    except (ValueError, SyntaxError, TypeError):
        raise UserError(
            f"corpus.where: {text!r} is not one comparison of a column with a value.\n"
            'Write a list such as ["score >= 0.9", "lang in [en, de]", "kind != \'a b\'"].'
        ) from None
    return Comparison(column, {"=": "in", "==": "in", "!=": "not in"}.get(sign, sign), (value,))


def without_matches(texts: pa.Array, patterns: tuple[str, ...]) -> pa.Array:
    for pattern in patterns:
        texts = pc.replace_substring_regex(texts, pattern, "")
    return texts


def match_spans(text: bytes, patterns: tuple[str, ...]) -> list[tuple[int, int]]:
    """Where each match starts and ends, in bytes."""
    spans: list[tuple[int, int]] = []
    for pattern in patterns:
        # Arrow gives no positions, so fence each match with a byte that UTF-8 never uses.
        unfenced = text_array([text.replace(b"\xff", b"\xfe")])
        fenced = pc.replace_substring_regex(unfenced, pattern, b"\xff\\0\xff")
        parts = fenced.view(pa.large_binary())[0].as_py().split(b"\xff")
        ends = list(accumulate(map(len, parts)))
        spans += zip(ends[::2], ends[1::2], strict=False)
    return spans


def _canonical_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Refuses codecs that aren't for text, such as base64.
    except (LookupError, ValueError):
        raise UserError(
            f"corpus.encoding={name} is not an encoding, and none is guessed. "
            "Name one that Python knows, such as utf-8, utf-16, cp1252 or gb18030."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _parse_list(text: str) -> tuple[Value, ...]:
    if text[0] + text[-1] not in ("[]", "()"):
        raise ValueError
    items = re.findall(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^,])+""", text[1:-1].strip())
    return tuple(_parse_value(item.strip()) for item in items)


def _parse_value(text: str) -> Value:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if not _BARE_WORD.fullmatch(text):
            raise
        return text
    if not isinstance(value, Value):
        raise ValueError
    return value


def _check_pattern(pattern: str) -> None:
    try:
        without_matches(text_array([b"a"]), (pattern,))
    except pa.ArrowInvalid as error:
        raise UserError(
            f"corpus.drop: {pattern!r} is not a pattern ({redacted_reason(error)}).\n"
            "Write it for RE2, which has neither lookaround nor backreferences."
        ) from None
