"""`corpus.where`: comparisons of a column with a value. They are parsed, never run as code."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

from tokenloom.corpus.faults import Broken
from tokenloom.errors import UserError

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
    column: str
    sign: str
    """One of `<`, `<=`, `>`, `>=`, `in` and `not in`; equality is `in` with one value."""
    values: tuple[Value, ...]

    def holds(self, cell: Any) -> bool:
        """As in SQL, a null cell meets nothing but `== null`. CSV's null is the empty cell."""
        if cell is None or cell != cell or (cell == "" and "" not in self.values):
            return self.sign == "in" and None in self.values
        values = [value for value in self.values if value is not None]
        if self.sign in _ORDERS:
            return _ORDERS[self.sign](self._like(values[0], cell), values[0])
        return any(self._like(value, cell) == value for value in values) == (self.sign == "in")

    def _like(self, value: Value, cell: Any) -> Any:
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
            cause = f"{self.column} can't be compared with {value!r}"
            if isinstance(cell, str) and cell.replace(",", "", 1).lstrip("-").isdecimal():
                raise Broken(f"{cause}, as it has a comma", "Save numbers with a point") from None
            raise Broken(cause, "Check corpus.where") from None


def parse_comparison(text: str) -> Comparison:
    """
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
