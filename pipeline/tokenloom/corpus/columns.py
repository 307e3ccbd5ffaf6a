"""Find a row's cells by their names, and the texts in those cells."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

from tokenloom.corpus.faults import BrokenInput

MISSING: Final = object()
DEFAULT_COLUMN = "text"
SPEAKER_KEYS = ("role", "from")
MESSAGE_KEYS = ("content", "value", "text")  # OpenAI's, ShareGPT's, and a part of a content list


def match_name(wanted: str, names: Iterable[Any]) -> Any:
    """The name that is `wanted`, else the first that is but for case and spaces, else MISSING."""
    names = list(names)
    if wanted in names:
        return wanted
    folded = wanted.strip().casefold()
    return next((name for name in names if str(name).strip().casefold() == folded), MISSING)


def cell_at(row: object, path: str) -> object:
    """The value of a column or dotted path, or MISSING. A path leads through lists."""
    if row is None:
        return None
    if isinstance(row, list | tuple):
        found = [cell for item in row if (cell := cell_at(item, path)) is not MISSING]
        return found if found or not row else MISSING
    if not isinstance(row, Mapping):
        return MISSING
    if (name := match_name(path, row)) is not MISSING:
        return row[name]
    head, dot, rest = path.partition(".")
    if dot and (name := match_name(head, row)) is not MISSING:
        return cell_at(row[name], rest)
    return MISSING


def as_row(record: object) -> Mapping[object, object]:
    """The record as a row. A bare text or conversation goes in the default column."""
    return record if isinstance(record, Mapping) else {DEFAULT_COLUMN: record}


def texts_in(cell: object, column: str) -> Iterator[str]:
    """A text, or each text of a list or a conversation. A null gives an empty one."""
    if isinstance(cell, str):
        yield cell
    elif cell is None or (isinstance(cell, float) and cell != cell):
        yield ""
    elif isinstance(cell, bytes):
        yield cell.decode(errors="surrogateescape")
    elif isinstance(cell, list | tuple):
        for item in cell or [None]:
            yield from texts_in(_content(item, column), column)
    elif hasattr(cell, "tolist"):
        yield from texts_in(cell.tolist(), column)
    elif is_message(cell):
        yield from texts_in(_content(cell, column), column)
    elif isinstance(cell, Mapping):
        if all(str(key).isdecimal() for key in cell):
            remedy = 'If pandas wrote it, save it again with orient="records"'
            raise BrokenInput(f"{column} is a mapping of row numbers, not text", remedy)
        example = f"{column}.{next(iter(cell), 'key')}"
        raise BrokenInput(
            f"{column} is a mapping, not text", f"Set corpus.column to a path, as {example}"
        )
    else:
        raise BrokenInput(f"{column} is {type(cell).__name__}, not text", "Check corpus.column")


def is_message(cell: object) -> bool:
    """Whether the cell is one turn of a conversation."""
    return (
        isinstance(cell, Mapping)
        and any(key in cell for key in SPEAKER_KEYS)
        and any(key in cell for key in MESSAGE_KEYS)
    )


def _content(item: object, column: str) -> object:
    if not isinstance(item, Mapping):
        return item
    keys = [key for key in MESSAGE_KEYS if key in item]
    if not keys and "role" not in item and "type" not in item:
        cause = f"{column} is a list of mappings that aren't chat messages"
        raise BrokenInput(
            cause, f"Set corpus.column to a path, as {column}.{next(iter(item), 'key')}"
        )
    # A tool call or an image has no text.
    return next((item[key] for key in keys if item[key] is not None), None)
