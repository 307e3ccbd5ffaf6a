"""The rules by which a source's records become documents: its keys, checked and parsed.

`corpus.where` is parsed, never run as code.
"""

import ast
import codecs
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from tokenloom.corpus.drop import check_pattern
from tokenloom.corpus.duplicates import Unit
from tokenloom.corpus.faults import BrokenInput
from tokenloom.corpus.files import File
from tokenloom.corpus.sources import CorpusSource, as_tuple
from tokenloom.errors import UserError
from tokenloom.runtime.manifest import Json

SplitsCleanly = Callable[[str, str], bool]
"""Given the text on either side of a cut, whether no pre-token spans it."""

Render = Callable[[list[Json], list[Json] | None], str]
"""Writes a conversation's messages and tools as one text, or raises `BrokenInput`."""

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
    either changes, no interrupted count resumes. So later fields stay out of it, and are in
    `later_keys` when they are set.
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
    count_column: str | None = field(default=None, repr=False)
    header: bool = field(default=True, repr=False)
    quoting: bool | None = field(default=None, repr=False)
    """None to tell from the file."""
    spread: bool = field(default=False, repr=False)
    dedup: Unit | None = field(default=None, repr=False)
    memory: int | None = field(default=None, repr=False, compare=False)
    """The run's bound on memory, which a record must fit."""
    guessed: bool = field(default=False, repr=False, compare=False)
    """Whether the column is not `text`, and was chosen by the source's first rows."""
    has_conversations: bool = field(default=False, repr=False, compare=False)
    """Whether the source's first rows hold any."""
    render: Render | None = field(default=None, repr=False, compare=False)

    @property
    def later_keys(self) -> tuple[object, ...]:
        later = (self.count_column, self.header, self.quoting, self.spread)
        if self.dedup:
            return (*later, self.dedup)
        return () if later == (None, True, None, False) else later

    @property
    def group_column(self) -> str | None:
        return None if self.group_by == BY_FILE else self.group_by

    @property
    def plain(self) -> bool:
        """Whether one column is all that is needed of a row."""
        return len(self.columns) == len(self.needed_columns()) == 1

    def group_of(self, file: File) -> str:
        """The group of a file's documents, unless a column names it."""
        return file.stem if self.group_by == BY_FILE else self.group

    def needed_columns(self) -> list[tuple[str, str]]:
        """Each column that is read, with the key that names it."""
        needed = [(column, "column") for column in self.columns]
        needed += [(comparison.column, "where") for comparison in self.where]
        others = ((self.group_column, "group_by"), (self.count_column, "count_column"))
        return needed + [(column, key) for column, key in others if column]


def rules_for(
    source: CorpusSource, splits_cleanly: SplitsCleanly, memory: int | None = None
) -> Rules:
    config = source.config
    for pattern in config.drop:
        check_pattern(pattern)
    if config.dedup and config.count_column:
        raise UserError(
            f"{source.key('dedup')} would undo the counts of {source.key('count_column')}. "
            "Keep one of them for this source."
        )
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
        count_column=config.count_column,
        header=config.header,
        quoting=None if config.quoting == "auto" else config.quoting is True,
        spread=config.sample == "spread" and config.max_bytes is not None,
        dedup=config.dedup,
        memory=memory,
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
