"""From rows of Python values to documents."""

from collections.abc import Iterable, Iterator
from typing import Any

from tokenloom.corpus.batches import Documents, text_array
from tokenloom.corpus.cells import MISSING, as_row, cell_at, texts_in
from tokenloom.corpus.faults import Broken, Faults
from tokenloom.corpus.limits import BLOCK_BYTES
from tokenloom.corpus.rules import Rules

NumberedRows = Iterable[tuple[int, Any]]


def documents_in_rows(
    rows: NumberedRows, rules: Rules, group: str, faults: Faults
) -> Iterator[Documents]:
    texts: list[bytes] = []
    groups: list[str] = []
    size = 0
    plain_column = rules.columns[0] if rules.plain else None

    def gathered() -> Documents:
        return Documents(text_array(texts), groups if rules.group_column else group)

    try:
        for line, row in rows:
            try:
                if (
                    plain_column
                    and type(row) is dict
                    and type(text := row.get(plain_column)) is str
                ):
                    texts.append(text.encode())
                    size += len(text) + 1
                elif (found := _texts_of_row(row, rules)) is None:
                    faults.tally.filtered += 1
                else:
                    if rules.group_column:
                        groups += [group_name(cell_at(row, rules.group_column), rules)] * len(found)
                    texts += found
                    size += sum(map(len, found)) + 1
            except UnicodeEncodeError:
                faults.report(Broken("the text holds half a surrogate pair or a stray byte"), line)
            except RecursionError:
                faults.report(Broken("the text is nested too deeply"), line)
            except Broken as fault:
                faults.report(fault, line)
            if size >= BLOCK_BYTES:
                yield gathered()
                texts, groups, size = [], [], 0
    except Exception:
        # What precedes a fault is sound, and may fill `max_bytes` so that the fault never matters.
        yield gathered()
        raise
    yield gathered()


def group_name(cell: Any, rules: Rules) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if cell is MISSING or cell is None or cell == "" or cell != cell:
        raise Broken(f"the row has no {rules.group_by} to name its group", "Check corpus.group_by")
    if isinstance(cell, list | dict) or not (name := str(cell)).isprintable():
        raise Broken(f"{rules.group_by} can't name a group", "Check corpus.group_by")
    return name.lower() if isinstance(cell, bool) else name


def _texts_of_row(record: Any, rules: Rules) -> list[bytes] | None:
    """None if the row doesn't meet `where`."""
    row = as_row(record)
    for comparison in rules.where:
        cell = cell_at(row, comparison.column)
        if not comparison.holds(None if cell is MISSING else cell):
            return None
    texts: list[bytes] = []
    for column in rules.columns:
        if (cell := cell_at(row, column)) is MISSING:
            raise Broken(f"the row has no {column}", "Check corpus.column")
        texts += [text.encode() for text in texts_in(cell, column)]
    return texts
