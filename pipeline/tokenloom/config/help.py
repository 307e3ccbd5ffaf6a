"""Every key with its default and meaning, for `--help` and the reference."""

from collections.abc import Sequence
from dataclasses import Field
from operator import attrgetter
from typing import Any, Literal, get_args, get_origin

from tokenloom.config.groups import choices
from tokenloom.config.keys import leaves, members
from tokenloom.config.roots import ROOTS


def describe_keys(command: str) -> list[tuple[str, str, str]]:
    """Rows of (key, default, meaning)."""
    rows = []
    sections = ROOTS[command]()
    for key, field in leaves(ROOTS[command]):
        default = "required" if field.metadata["required"] else _as_typed(attrgetter(key)(sections))
        if key == "recipe" or (key.endswith(".name") and key != "corpus.name"):
            group = key.removesuffix(".name")
            rows.append((group, default, meaning_of(field, choices(group))))
        else:
            rows.append((key, default, meaning_of(field)))
    return rows


def meaning_of(field: Field[Any], options: Sequence[str] = ()) -> str:
    """What a key is for, with its options: those given, or those that its type lists."""
    listed = [c for m in members(field.type) if get_origin(m) is Literal for c in get_args(m)]
    options = options or listed
    meaning: str = field.metadata["meaning"]
    return f"{meaning}: {', '.join(options)}" if len(options) > 1 else meaning


def _as_typed(default: Any) -> str:
    return {"None": "null", "()": "[]", "True": "true", "False": "false"}.get(
        str(default), str(default)
    )
