"""Choose and check a source's columns, from its first rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tokenloom.corpus.cells import DEFAULT_COLUMN, MISSING, as_row, cell_at, match_name, texts_in
from tokenloom.corpus.faults import Broken
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.sources import Source
from tokenloom.errors import UserError, suggest


def settle_columns(sample: Sequence[Any], name: str, rules: Rules, source: Source) -> Rules:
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


def _only_text_column(
    rows: list[Mapping[Any, Any]], name: str, rules: Rules, source: Source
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
    rows: list[Mapping[Any, Any]], column: str, use: Callable[[Any], bool], name: str
) -> None:
    """A key that fits no row is the user's mistake, which `on_error=skip` must not hide."""
    cells = [cell for row in rows if (cell := cell_at(row, column)) is not MISSING]
    faults = []
    for cell in cells:
        try:
            use(cell)
        except Broken as fault:
            faults.append(fault)
    if faults and len(faults) == sum(cell is not None for cell in cells):
        raise UserError(f"{name}: {faults[0].cause}. {faults[0].remedy}.")


def _has_text(cell: Any, column: str) -> bool:
    return any(texts_in(cell, column))


def _is_text(cell: Any) -> bool:
    try:
        return _has_text(cell, "")
    except Broken:
        return False


def _is_prose(cell: Any) -> bool:
    """In CSV even numbers and dates are strings, and they shouldn't compete with the text."""
    if isinstance(cell, str):
        return any(map(str.isalpha, cell))
    return not isinstance(cell, bytes) and _is_text(cell)


def _paths(row: Mapping[Any, Any], depth: int = 3) -> list[str]:
    paths = []
    for key, cell in row.items():
        paths.append(str(key))
        inner = cell[0] if isinstance(cell, list) and cell else cell
        if isinstance(inner, Mapping) and depth > 1:
            paths += [f"{key}.{path}" for path in _paths(inner, depth - 1)]
    return paths
