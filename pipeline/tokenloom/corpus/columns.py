"""Choose a source's column of text from its first rows, and find the texts in a row's cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

from tokenloom.corpus.faults import BrokenInput
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.sources import CorpusSource
from tokenloom.errors import UserError, suggest

MISSING: Final = object()
DEFAULT_COLUMN = "text"
_MESSAGE_KEYS = ("content", "value", "text")  # OpenAI's, ShareGPT's, and a part of a content list


def choose_columns(
    sample: Sequence[object], name: str, rules: Rules, source: CorpusSource
) -> Rules:
    """The rules with the column of text filled in. It then holds for each file of the source."""
    rows = [as_row(record) for record in sample]
    if not rules.columns:
        rules = replace(rules, columns=(_only_text_column(rows, name, rules, source),))
    for column, key in rules.needed_columns():
        if all(cell_at(row, column) is MISSING for row in rows):
            paths = [path for row in rows for path in _paths(row)]
            advice = suggest(column, paths)
            raise UserError(f"{source.key(key)}: {name} has no column {column}. {advice}")
    for column in rules.columns:
        _check_some_fit(rows, column, partial(_has_text, column=column), name)
    for comparison in rules.where:
        _check_some_fit(rows, comparison.column, comparison.holds, name)
    return rules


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


def _only_text_column(
    rows: list[Mapping[object, object]], name: str, rules: Rules, source: CorpusSource
) -> str:
    names = list(dict.fromkeys(str(key) for row in rows for key in row))
    if match_name(DEFAULT_COLUMN, names) is not MISSING:
        return DEFAULT_COLUMN
    if set(names) == {"role", "content"}:
        return "content"
    texts = [key for key in names if any(_is_prose(cell_at(row, key)) for row in rows)]
    selectors = [column for column, _ in rules.needed_columns()]
    if len(rest := [key for key in texts if match_name(key, selectors) is MISSING]) == 1:
        return rest[0]
    choices = list(dict.fromkeys(texts or [path for row in rows for path in _paths(row)]))
    otherwise = "a list of them, as [a,b]"
    if not texts:
        otherwise = f"{source.key('format')}=text to read whole files"
    raise UserError(
        f"{name} has no column called text, and {'several' if texts else 'no other'} with text.\n"
        f"Set {source.key('column')} to one of: {', '.join(choices[:20])}; or {otherwise}."
    )


def _check_some_fit(
    rows: list[Mapping[object, object]], column: str, use: Callable[[object], bool], name: str
) -> None:
    """Refuse a key that fits no row. `on_error=skip` must not hide such a mistake."""
    cells = [cell for row in rows if (cell := cell_at(row, column)) is not MISSING]
    faults = []
    for cell in cells:
        try:
            use(cell)
        except BrokenInput as fault:
            faults.append(fault)
    if faults and len(faults) == sum(cell is not None for cell in cells):
        raise UserError(f"{name}: {faults[0].cause}. {faults[0].remedy}.")


def _has_text(cell: object, column: str) -> bool:
    return any(texts_in(cell, column))


def _is_prose(cell: object) -> bool:
    """Whether a cell holds text, and not just a number or a date, which in CSV are strings."""
    if isinstance(cell, str):
        return any(map(str.isalpha, cell))
    try:
        return not isinstance(cell, bytes) and _has_text(cell, "")
    except BrokenInput:
        return False


def _paths(row: Mapping[object, object], depth: int = 3) -> list[str]:
    paths = []
    for key, cell in row.items():
        paths.append(str(key))
        inner = cell[0] if isinstance(cell, list) and cell else cell
        if isinstance(inner, Mapping) and depth > 1:
            paths += [f"{key}.{path}" for path in _paths(inner, depth - 1)]
    return paths


def _content(item: object, column: str) -> object:
    if not isinstance(item, Mapping):
        return item
    keys = [key for key in _MESSAGE_KEYS if key in item]
    if not keys and "role" not in item and "type" not in item:
        cause = f"{column} is a list of mappings that aren't chat messages"
        raise BrokenInput(
            cause, f"Set corpus.column to a path, as {column}.{next(iter(item), 'key')}"
        )
    # A tool call or an image has no text.
    return next((item[key] for key in keys if item[key] is not None), None)
