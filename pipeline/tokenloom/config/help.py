"""Every key with its default and meaning, for `--help` and the reference."""

from dataclasses import MISSING
from typing import Any, Literal, get_args, get_origin

from tokenloom.config.groups import choices
from tokenloom.config.keys import leaves, members


def describe_keys() -> list[tuple[str, str, str]]:
    """Rows of (key, default, meaning)."""
    rows = []
    for key, field in leaves():
        meaning = field.metadata["meaning"]
        options = [c for m in members(field.type) if get_origin(m) is Literal for c in get_args(m)]
        if key == "recipe" or (key.endswith(".name") and key != "corpus.name"):
            key = key.removesuffix(".name")
            options = choices(key)
        if len(options) > 1:
            meaning += f": {', '.join(options)}"
        rows.append((key, _as_typed(field.default), meaning))
    return rows


def _as_typed(default: Any) -> str:
    if default is MISSING:
        return "{}"
    return {"None": "null", "()": "[]", "True": "true", "False": "false"}.get(
        str(default), str(default)
    )
