"""Look keys up in the schema: their types, their meanings, and the nearest one to a misspelling."""

from collections.abc import Iterator
from dataclasses import Field, fields, is_dataclass
from difflib import get_close_matches
from types import UnionType
from typing import Any, Union, get_args, get_origin

from tokenloom.config.schema import TrainConfig
from tokenloom.errors import UserError


def members(hint: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def item_type(hint: Any) -> Any:
    """What a list of this type holds, or None where it takes no list."""
    return next((get_args(m)[0] for m in members(hint) if get_origin(m) is tuple), None)


def is_mapping(hint: Any) -> bool:
    return is_dataclass(hint) or get_origin(hint) is dict


def leaves(section: Any = TrainConfig, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every dotted key with its field."""
    for field in fields(section):
        if is_dataclass(field.type):
            yield from leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def locate(
    dotted: str, hint: Any = TrainConfig, parents: tuple[str, ...] = ()
) -> tuple[tuple[str, ...], Any]:
    """The path and type of a key that is written relative to `parents`, whose type is `hint`."""
    name, _, rest = dotted.partition(".")
    if get_origin(hint) is dict:
        child = get_args(hint)[1]
        if not is_mapping(child):  # a group's name may hold dots
            name, rest = dotted, ""
    else:
        children = {field.name: field.type for field in fields(hint)} if is_dataclass(hint) else {}
        if name not in children:
            raise _unknown_key(parents, dotted, list(children))
        child = children[name]
    path = (*parents, name)
    return locate(rest, child, path) if rest else (path, child)


def _unknown_key(parents: tuple[str, ...], dotted: str, siblings: list[str]) -> UserError:
    wrong = ".".join((*parents, dotted))
    name, dot, rest = dotted.partition(".")
    known = [key for key, _ in leaves()]
    guesses = (
        [key for key in known if key.endswith(f".{dotted}") or key == dotted]
        + [".".join((*parents, near)) + dot + rest for near in get_close_matches(name, siblings)]
        + get_close_matches(wrong, known)
    )
    remedy = f"Did you mean {guesses[0]}?" if guesses else "--help lists every key."
    return UserError(f"There is no key {wrong}. {remedy}")
