"""Look keys up in the schema: their types, defaults and meanings, and the nearest to a typo."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import Field, fields, is_dataclass
from difflib import get_close_matches
from functools import reduce
from operator import attrgetter
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tokenloom.config.groups import choices
from tokenloom.errors import UserError, suggest

Tables = Mapping[str, Collection[str]]
"""The choices of the keys that name an entry of a table, such as a file format, by table."""


def members(hint: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def item_type(hint: Any) -> Any:
    """What a list of this type holds, or None where it takes no list."""
    return next((get_args(m)[0] for m in members(hint) if get_origin(m) is tuple), None)


def is_mapping(hint: Any) -> bool:
    return is_dataclass(hint) or get_origin(hint) is dict


def leaves(section: Any, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every dotted key with its field."""
    for field in fields(section):
        if is_dataclass(field.type):
            yield from leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def locate(root: Any, dotted: str, parents: tuple[str, ...] = ()) -> tuple[tuple[str, ...], Any]:
    """The path and type of a key that is written relative to `parents`, in the schema `root`."""
    hint = reduce(_child, parents, root)
    name, _, rest = dotted.partition(".")
    if get_origin(hint) is dict:
        if not is_mapping(get_args(hint)[1]):  # a group's name may hold dots
            name, rest = dotted, ""
    elif name not in (siblings := list(_children(hint))):
        raise _unknown_key(root, parents, dotted, siblings)
    path = (*parents, name)
    return locate(root, rest, path) if rest else (path, _child(hint, name))


def check_choices(section: Any, tables: Tables, prefix: str = "") -> None:
    """Refuse a value of a config that its key's table lacks."""
    for field in fields(section):
        key, value = prefix + field.name, getattr(section, field.name)
        if (table := field.metadata["table"]) and value is not None and value not in tables[table]:
            raise UserError(f"{key}={value} is not a choice. {suggest(value, tables[table])}")
        inner = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        for name, each in inner.items():
            if is_dataclass(each):
                check_choices(each, tables, f"{name}.")


def _children(hint: Any) -> dict[str, Any]:
    return {field.name: field.type for field in fields(hint)} if is_dataclass(hint) else {}


def _child(hint: Any, name: str) -> Any:
    return get_args(hint)[1] if get_origin(hint) is dict else _children(hint)[name]


def _unknown_key(
    root: Any, parents: tuple[str, ...], dotted: str, siblings: list[str]
) -> UserError:
    wrong = ".".join((*parents, dotted))
    name, dot, rest = dotted.partition(".")
    known = [key for key, _ in leaves(root)]
    guesses = (
        [key for key in known if key.endswith(f".{dotted}") or key == dotted]
        + [".".join((*parents, near)) + dot + rest for near in get_close_matches(name, siblings)]
        + get_close_matches(wrong, known)
    )
    remedy = f"Did you mean {guesses[0]}?" if guesses else "--help lists every key."
    return UserError(f"There is no key {wrong}. {remedy}")


def describe_keys(root: type, tables: Tables) -> list[tuple[str, str, str]]:
    """Rows of (key, default, meaning) for a command's schema."""
    rows, defaults = [], root()
    for key, field in leaves(root):
        default = "required" if field.metadata["required"] else _as_typed(attrgetter(key)(defaults))
        if key == "recipe" or (key.endswith(".name") and key != "corpus.name"):
            group = key.removesuffix(".name")
            rows.append((group, default, meaning_of(field, tables, choices(group))))
        else:
            rows.append((key, default, meaning_of(field, tables)))
    return rows


def meaning_of(field: Field[object], tables: Tables, options: Sequence[str] = ()) -> str:
    """What a key is for, with its options: those given, or those of its table or its type."""
    of_type = [c for m in members(field.type) if get_origin(m) is Literal for c in get_args(m)]
    options = options or list(tables.get(field.metadata["table"], of_type))
    meaning: str = field.metadata["meaning"]
    return (
        f"{meaning}: {', '.join(options)}"
        if len(options) > 1 and bool not in members(field.type)
        else meaning
    )


def _as_typed(default: object) -> str:
    words = {"None": "null", "()": "[]", "True": "true", "False": "false"}
    return words.get(str(default), str(default))
