"""Every key with its default and meaning, for `--help` and the reference."""

from collections.abc import Sequence
from dataclasses import Field
from operator import attrgetter
from typing import Literal, get_args, get_origin

from tokenloom.config.groups import choices
from tokenloom.config.keys import Tables, leaves, members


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
    return f"{meaning}: {', '.join(options)}" if len(options) > 1 else meaning


def _as_typed(default: object) -> str:
    words = {"None": "null", "()": "[]", "True": "true", "False": "false"}
    return words.get(str(default), str(default))
