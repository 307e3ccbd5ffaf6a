"""Find a column in a row of Python values, and the texts in a cell."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

from tokenloom.corpus.faults import Broken

MISSING: Final = object()
DEFAULT_COLUMN = "text"
_MESSAGE_KEYS = ("content", "value", "text")  # OpenAI's, ShareGPT's, and a part of a content list


def match_name(wanted: str, names: Iterable[Any]) -> Any:
    """The name that is `wanted`, else the first that is but for case and spaces, else MISSING."""
    names = list(names)
    if wanted in names:
        return wanted
    folded = wanted.strip().casefold()
    return next((name for name in names if str(name).strip().casefold() == folded), MISSING)


def cell_at(row: Any, path: str) -> Any:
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


def as_row(record: Any) -> Mapping[Any, Any]:
    """A bare text or conversation is a row with the default column."""
    return record if isinstance(record, Mapping) else {DEFAULT_COLUMN: record}


def texts_in(cell: Any, column: str) -> Iterator[str]:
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
    elif isinstance(cell, Mapping):
        if all(str(key).isdecimal() for key in cell):
            remedy = 'If pandas wrote it, save it again with orient="records"'
            raise Broken(f"{column} is a mapping of row numbers, not text", remedy)
        example = f"{column}.{next(iter(cell), 'key')}"
        raise Broken(
            f"{column} is a mapping, not text", f"Set corpus.column to a path, as {example}"
        )
    else:
        raise Broken(f"{column} is {type(cell).__name__}, not text", "Check corpus.column")


def _content(item: Any, column: str) -> Any:
    if not isinstance(item, Mapping):
        return item
    keys = [key for key in _MESSAGE_KEYS if key in item]
    if not keys and "role" not in item and "type" not in item:
        cause = f"{column} is a list of mappings that aren't chat messages"
        raise Broken(cause, f"Set corpus.column to a path, as {column}.{next(iter(item), 'key')}")
    # A tool call or an image has no text.
    return next((item[key] for key in keys if item[key] is not None), None)
