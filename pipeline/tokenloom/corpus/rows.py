"""Turn rows of Python values, or Arrow tables, into documents.

A table's column of strings never leaves Arrow's buffers.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import (
    BATCH_BYTES,
    BLOCK_BYTES,
    SAMPLE_ROWS,
    Documents,
    take_rows,
    text_array,
)
from tokenloom.corpus.columns import MISSING, as_row, cell_at, match_name, texts_in
from tokenloom.corpus.faults import BrokenInput, FaultHandler
from tokenloom.corpus.rules import Rules
from tokenloom.errors import suggest

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_EMPTY_TEXT = text_array([b""])[0]


def documents_in_rows(
    rows: Iterable[tuple[int, object]], rules: Rules, group: str, faults: FaultHandler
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
                        groups += [_group_name(cell_at(row, rules.group_column), rules)] * len(
                            found
                        )
                    texts += found
                    size += sum(map(len, found)) + 1
            except UnicodeEncodeError:
                faults.report(
                    BrokenInput("the text holds half a surrogate pair or a stray byte"), line
                )
            except RecursionError:
                faults.report(BrokenInput("the text is nested too deeply"), line)
            except BrokenInput as fault:
                faults.report(fault, line)
            if size >= BLOCK_BYTES:
                yield gathered()
                texts, groups, size = [], [], 0
    except Exception:
        # What precedes a fault is sound, and may fill `max_bytes` so that the fault never matters.
        yield gathered()
        raise
    yield gathered()


def top_level_columns(names: list[str], rules: Rules) -> list[str]:
    """The columns of a table that have to be read."""
    found = []
    for path, key in rules.needed_columns():
        name = match_name(path, names)
        if name is MISSING and (name := match_name(path.partition(".")[0], names)) is MISSING:
            raise BrokenInput(
                f"there is no column {path}", f"{suggest(path, names)} Check corpus.{key}"
            )
        found.append(name)
    return list(dict.fromkeys(found))


def sample_of(batches: Iterable[pa.RecordBatch]) -> Sequence[object]:
    """The first rows, as Python values."""
    batch = next((batch for batch in batches if batch.num_rows), None)
    if batch is None:
        return []
    head = batch.slice(0, SAMPLE_ROWS)
    # A date beyond Python's range, in a column that nobody reads, must not stop a run.
    columns = [pa.nulls(len(c)) if pa.types.is_temporal(c.type) else c for c in head.columns]
    return _python_rows(pa.RecordBatch.from_arrays(columns, head.schema.names))


def documents_in_tables(
    batches: Iterable[pa.RecordBatch], rules: Rules, group: str, faults: FaultHandler
) -> Iterator[Documents]:
    row = 1
    for whole in batches:
        whole = whole.select(top_level_columns(whole.schema.names, rules))
        step = max(1, whole.num_rows * BATCH_BYTES // max(whole.nbytes, 1))
        for start in range(0, whole.num_rows, step):
            batch = whole.slice(start, step)
            if (documents := _from_strings(batch, rules, group, faults)) is not None:
                yield documents
            else:
                rows = enumerate(_python_rows(batch), row)
                yield from documents_in_rows(rows, rules, group, faults)
            row += batch.num_rows


def _group_name(cell: object, rules: Rules) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if cell is MISSING or cell is None or cell == "" or cell != cell:
        raise BrokenInput(
            f"the row has no {rules.group_by} to name its group", "Check corpus.group_by"
        )
    if isinstance(cell, list | dict) or not (name := str(cell)).isprintable():
        raise BrokenInput(f"{rules.group_by} can't name a group", "Check corpus.group_by")
    return name.lower() if isinstance(cell, bool) else name


def _texts_of_row(record: object, rules: Rules) -> list[bytes] | None:
    """The row's texts, or None if it doesn't meet `where`."""
    row = as_row(record)
    for comparison in rules.where:
        cell = cell_at(row, comparison.column)
        if not comparison.holds(None if cell is MISSING else cell):
            return None
    texts: list[bytes] = []
    for column in rules.columns:
        if (cell := cell_at(row, column)) is MISSING:
            raise BrokenInput(f"the row has no {column}", "Check corpus.column")
        texts += [text.encode() for text in texts_in(cell, column)]
    return texts


def _from_strings(
    batch: pa.RecordBatch, rules: Rules, group: str, faults: FaultHandler
) -> Documents | None:
    """The batch's documents, or None if lists, several columns or a fault need it read by row."""
    arrays = {path: _array_at(batch, path) for path, _ in rules.needed_columns()}
    if len(rules.columns) > 1 or any(array is None for array in arrays.values()):
        return None
    cells: dict[str, pa.Array] = arrays
    if cells[rules.columns[0]].type not in _STRINGS:
        return None
    texts = cells[rules.columns[0]].cast(pa.large_string())
    try:
        texts.validate(full=True)
        kept = np.arange(len(texts))
        for comparison in rules.where:
            values = _python_values(cells[comparison.column])
            kept = kept[np.array([comparison.holds(values[row]) for row in kept], dtype=bool)]
        groups: str | list[str] = group
        if rules.group_column:
            values = _python_values(cells[rules.group_column])
            groups = [_group_name(values[row], rules) for row in kept]
    except (BrokenInput, pa.ArrowInvalid):
        return None
    faults.tally.filtered += len(texts) - len(kept)
    if len(kept) < len(texts):
        texts = take_rows(texts, kept)
    return Documents(pc.fill_null(texts, _EMPTY_TEXT) if texts.null_count else texts, groups)


def _array_at(batch: pa.RecordBatch, path: str) -> pa.Array | None:
    """The column at a dotted path through structs."""
    if (name := match_name(path, batch.schema.names)) is not MISSING:
        array = batch.column(name)
        return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    head, _, rest = path.partition(".")
    name = match_name(head, batch.schema.names)
    if name is MISSING or not pa.types.is_struct((parent := batch.column(name)).type):
        return None
    names = [child.name for child in parent.type]
    return _array_at(pa.RecordBatch.from_arrays(parent.flatten(), names), rest)


def _python_rows(batch: pa.RecordBatch) -> list[dict[str, object]]:
    columns = map(_python_values, batch.columns)
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _python_values(array: pa.Array) -> list[object]:
    if array.type == pa.float32():
        # Widened directly, 0.9 would become 0.89999998 and fail `score >= 0.9`.
        array = array.cast(pa.string()).cast(pa.float64())
    try:
        values = array.to_pylist()
    except UnicodeDecodeError:
        # Bytes that aren't UTF-8 stay bytes, so that only their own row is reported.
        values = [_python_value(scalar) for scalar in array]
    if "arrow.json" in str(array.type):
        return [_with_json_parsed(value, array.type) for value in values]
    return values


def _python_value(scalar: pa.Scalar) -> object:
    try:
        return scalar.as_py()
    except UnicodeDecodeError as error:
        return bytes(error.object)


def _with_json_parsed(value: Any, kind: pa.DataType) -> object:
    """Parse the JSON strings in which `datasets` stores uneven values, such as messages."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(kind):
        return {child.name: _with_json_parsed(value[child.name], child.type) for child in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_with_json_parsed(item, kind.value_type) for item in value]
    return value
