"""A cell of chat messages, in the form that chat templates take."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tokenloom.corpus.batches import Documents, text_array
from tokenloom.corpus.columns import MESSAGE_KEYS, SPEAKER_KEYS, is_message
from tokenloom.corpus.drop import without_matches
from tokenloom.corpus.faults import BrokenInput, ReadTally
from tokenloom.runtime.manifest import Json

TOOLS_COLUMN = "tools"
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}


def is_conversation(cell: object) -> bool:
    turns = cell.tolist() if hasattr(cell, "tolist") else cell
    return isinstance(turns, list | tuple) and any(map(is_message, turns))


def read_conversation(
    cell: object, row: Mapping[object, object], drop: tuple[str, ...], tally: ReadTally
) -> tuple[list[Json], list[Json] | None]:
    """The messages of a cell and the tools of its row, without the matches of `drop`."""
    tools = row.get(TOOLS_COLUMN)
    if isinstance(tools, str):  # as datasets store them, to keep a column of one type
        try:
            tools = json.loads(tools or "null")
        except ValueError:
            raise BrokenInput(f"{TOOLS_COLUMN} is not JSON") from None
    messages = list(map(_message, map_texts(cell, str)))
    tools = map_texts(tools, str) or None
    if not drop:
        return messages, tools
    texts: list[str] = []
    map_texts([messages, tools], texts.append)
    left = without_matches(text_array([text.encode() for text in texts]), drop)
    tally.dropped_bytes += sum(len(text.encode()) for text in texts) - Documents(left, "").size()
    kept = dict(zip(texts, left.to_pylist(), strict=True))
    cleaned = [
        {key: v if key == "role" else map_texts(v, kept.__getitem__) for key, v in message.items()}
        for message in messages
    ]
    return cleaned, map_texts(tools, kept.__getitem__)


def map_texts(value: Any, change: Callable[[str], object]) -> Any:
    """A copy in plain lists and dicts, with each string changed, at any depth."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return value


def _message(turn: object) -> Json:
    # Parquet gives every message the fields of all the others, as nulls.
    fields = {k: v for k, v in turn.items() if v is not None} if isinstance(turn, dict) else {}
    if not isinstance(role := fields.get("role", fields.get("from")), str):
        raise BrokenInput("a message has no role")
    content = next((fields[key] for key in MESSAGE_KEYS if key in fields), "")
    others = {k: v for k, v in fields.items() if k not in (*SPEAKER_KEYS, *MESSAGE_KEYS)}
    return {"role": _SHAREGPT_ROLES.get(role, role), "content": content, **others}
