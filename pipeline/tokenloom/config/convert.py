"""Turn plain values into the schema's types, or say which key is wrong and what it takes."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import yaml

from tokenloom.config.keys import item_type, members
from tokenloom.config.schema import ByteSize, Column, Regex, Verbatim
from tokenloom.errors import UserError, suggest


class Bare(str):
    """A scalar written without quotes. Its key's type decides what it is, so `no` can be text."""


NULL_WORDS = ("null", "Null", "NULL", "none", "None", "~")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def convert(value: Any, hint: Any, key: str = "", limits: Mapping[str, Any] | None = None) -> Any:
    """`value` as the type `hint`. Mappings must already have been checked for unknown keys."""
    if is_dataclass(hint) and isinstance(hint, type):
        return hint(
            **{
                field.name: convert(
                    value[field.name], field.type, f"{key}.{field.name}".lstrip("."), field.metadata
                )
                for field in fields(hint)
                if field.name in value
            }
        )
    if get_origin(hint) is dict:
        return {
            str(name): convert(item, get_args(hint)[1], f"{key}.{name}", limits)
            for name, item in value.items()
        }
    if hint is Any:
        return _untyped(value)
    item = item_type(hint)
    if is_null(value) and NoneType in members(hint):
        return None
    if is_null(value) and get_origin(hint) is tuple:
        return ()
    if item and isinstance(value, Sequence) and not isinstance(value, str | bytes):
        if not value and NoneType in members(hint):
            raise UserError(f"{key} is an empty list. Give it a value, or leave the key out.")
        return tuple(convert(each, item, key) for each in value)
    if get_origin(hint) is tuple:
        return (convert(value, item, key),)
    return _within(_scalar(value, hint, key), key, limits or {})


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in NULL_WORDS)


def _untyped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _untyped(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_untyped(item) for item in value]
    if isinstance(value, Bare):
        return yaml.safe_load(value) if value.lower() in ("true", "false", "null") else str(value)
    return value


def _scalar(value: Any, hint: Any, key: str) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and not value:
        raise UserError(f"{key} is empty. Give it a value, or leave the key out.")
    for member in members(hint):
        try:
            return _as(member, value)
        except (ValueError, LookupError, ArithmeticError):
            continue
    choices = [c for m in members(hint) if get_origin(m) is Literal for c in get_args(m)]
    kinds = [_KINDS[member] for member in members(hint) if member in _KINDS]
    if not kinds:
        raise UserError(f"{key}={value} is not a choice. {suggest(str(value), choices)}")
    advice = " To sweep over several values, add -m." if "," in str(value) else ""
    if isinstance(value, list | dict):
        advice = " If its brackets are text, put it in quotes."
    shown = "null" if value is None else value
    raise UserError(f"{key} takes {' or '.join(kinds + choices)}, not {shown}.{advice}")


_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Regex: "a pattern",
    Verbatim: "text",
    Column: "text",
    ByteSize: "a size such as 500MB",
}


def _as(kind: Any, value: Any) -> Any:
    text = str(value)
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is int and (number := float(text)).is_integer():
        return int(number)
    if kind is float and math.isfinite(number := float(text)):
        return number
    if kind is ByteSize and (size := _SIZE.fullmatch(text)):
        power = " kmgt".index((size[2] or " ").lower())
        return int(Decimal(size[1]) * (1024 if size[3] else 1000) ** power)
    if kind in (str, Regex, Verbatim, Column) and isinstance(value, str):
        return text
    if kind is Column and type(value) is int:
        return text
    if get_origin(kind) is Literal and text in get_args(kind):
        return text
    raise ValueError(text)


def _within(value: Any, key: str, limits: Mapping[str, Any]) -> Any:
    if isinstance(value, int | float):
        low, high = limits.get("low"), limits.get("high")
        if low is not None and value < low:
            raise UserError(f"{key}={value} is too small. Use at least {low:,}.")
        if high is not None and value > high:
            raise UserError(f"{key}={value} is past the limit. Use at most {high:,}.")
    return value
