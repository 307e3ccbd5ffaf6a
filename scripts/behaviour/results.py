"""Describes what the Python functions take and return, without the names of private classes."""

import inspect
import typing
from collections.abc import Callable, Mapping
from os import PathLike, fspath
from pathlib import PurePath


def describe(value: object) -> object:
    """The value as JSON. Of an object, that is its public fields."""
    import tokenloom

    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, PurePath | bytes):
        return repr(value)
    if isinstance(value, Mapping):
        return {str(key): describe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [describe(each) for each in value]}
    if hasattr(value, "backend_tokenizer"):
        return repr(value)
    fields = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    if type(value).__name__ in tokenloom.__all__:
        fields |= {
            "class": type(value).__name__,
            "repr": repr(value).splitlines(),
            "str": str(value).splitlines(),
            "fspath": fspath(value) if isinstance(value, PathLike) else None,
        }
    return {name: "method" if inspect.ismethod(v) else describe(v) for name, v in fields.items()}


def signature(function: Callable[..., object]) -> list[str]:
    """Each parameter with its kind and default, and the keys that `**keys` is typed to take."""
    lines = []
    for parameter in inspect.signature(function).parameters.values():
        lines.append(f"{parameter.replace(annotation=parameter.empty)} ({parameter.kind.name})")
        if parameter.kind is parameter.VAR_KEYWORD:
            (keys,) = typing.get_args(typing.get_type_hints(function)[parameter.name])
            lines += sorted(keys.__annotations__)
    return lines
