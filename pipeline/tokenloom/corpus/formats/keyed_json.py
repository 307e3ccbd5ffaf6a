"""Tell an object whose values are rows, as `{"d0": {…}, "d1": {…}}`, from one that is a row."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tokenloom.corpus.columns import DEFAULT_COLUMN, MISSING, match_name
from tokenloom.corpus.rules import Rules

_DECODER = json.JSONDecoder(strict=False)
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_END = re.compile(r"\s*}\s*")
_ENTRIES = 50
_MOST_BLOCKS = 32


def is_keyed_by_id(head: list[bytes], rest: Iterator[bytes], rules: Rules) -> bool:
    """Judge by the first entries. The blocks that this takes from `rest` are added to `head`."""
    while True:
        text = b"".join(head).decode(errors="replace")
        if not text.lstrip().startswith("{"):
            return False
        entries, position = _first_entries(text, rules)
        if position is None:
            return False
        if end := _END.match(text, position):
            # More objects in a row are rows themselves.
            return end.end() == len(text) and _are_rows(entries, rules)
        if len(entries) == _ENTRIES or len(head) >= _MOST_BLOCKS:
            return len(entries) > 1 and _are_rows(entries, rules)
        if not (more := list(islice(rest, len(head)))):
            return len(entries) > 1 and _are_rows(entries, rules)
        head += more


def _first_entries(text: str, rules: Rules) -> tuple[dict[str, object], int | None]:
    """The entries, and where they end. That is None if a key shows the object to be a row."""
    paths = [column for column, _ in rules.needed_columns()]
    wanted = [DEFAULT_COLUMN, *paths, *(path.partition(".")[0] for path in paths)]
    entries: dict[str, object] = {}
    position = 0
    with suppress(ValueError, RecursionError):
        while len(entries) < _ENTRIES and (key := _KEY.match(text, position)):
            name = _DECODER.decode(key[1])
            is_mapping = text.startswith("{", key.end())
            if match_name(name, wanted) is not MISSING and not (is_mapping and len(entries) > 9):
                return entries, None
            entries[name], position = _DECODER.raw_decode(text, key.end())
    return entries, position


def _are_rows(entries: dict[str, object], rules: Rules) -> bool:
    values = [value for value in entries.values() if value is not None]
    numbered = bool(values) and all(re.search(r"\d", key) for key in entries)
    mappings = [value for value in values if isinstance(value, dict)]
    if not values or len(mappings) < len(values):
        return numbered and len(values) > 1 and all(isinstance(v, str | list) for v in values)
    shared = set.intersection(*map(set, mappings))
    # pandas writes a table by column, with the numbers of its rows as the inner keys.
    if any(key.isdecimal() for key in shared):
        return False
    column = rules.columns[0].partition(".")[0] if rules.columns else DEFAULT_COLUMN
    holds_text = match_name(column, shared) is not MISSING
    return numbered or holds_text or (len(mappings) > 1 and bool(shared))
