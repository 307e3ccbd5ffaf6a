"""Every key with its default and meaning, for `--help` and the reference."""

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
        meaning, default = field.metadata["meaning"], attrgetter(key)(sections)
        options = [c for m in members(field.type) if get_origin(m) is Literal for c in get_args(m)]
        if key == "recipe" or (key.endswith(".name") and key != "corpus.name"):
            key = key.removesuffix(".name")
            options = choices(key)
        if len(options) > 1:
            meaning += f": {', '.join(options)}"
        rows.append(
            (key, "required" if field.metadata["required"] else _as_typed(default), meaning)
        )
    return rows


def _as_typed(default: Any) -> str:
    return {"None": "null", "()": "[]", "True": "true", "False": "false"}.get(
        str(default), str(default)
    )
