"""From Arrow tables to documents. A column of strings never leaves Arrow's buffers."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import Documents, take_rows, text_array
from tokenloom.corpus.cells import MISSING, match_name
from tokenloom.corpus.faults import Broken, Faults
from tokenloom.corpus.limits import BATCH_BYTES, SAMPLE_ROWS
from tokenloom.corpus.rows import documents_in_rows, group_name
from tokenloom.corpus.rules import Rules
from tokenloom.errors import suggest

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_EMPTY_TEXT = text_array([b""])[0]


def top_level_columns(names: list[str], rules: Rules) -> list[str]:
    """The columns of a table that have to be read."""
    found = []
    for path, key in rules.needed_columns():
        name = match_name(path, names)
        if name is MISSING and (name := match_name(path.partition(".")[0], names)) is MISSING:
            raise Broken(f"there is no column {path}", f"{suggest(path, names)} Check corpus.{key}")
        found.append(name)
    return list(dict.fromkeys(found))


def sample_of(batches: Iterable[pa.RecordBatch]) -> list[Any]:
    """The first rows, as Python values."""
    batch = next((batch for batch in batches if batch.num_rows), None)
    if batch is None:
        return []
    head = batch.slice(0, SAMPLE_ROWS)
    # A date beyond Python's range, in a column that nobody reads, must not stop a run.
    columns = [pa.nulls(len(c)) if pa.types.is_temporal(c.type) else c for c in head.columns]
    return _python_rows(pa.RecordBatch.from_arrays(columns, head.schema.names))


def documents_in_tables(
    batches: Iterable[pa.RecordBatch], rules: Rules, group: str, faults: Faults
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


def _from_strings(
    batch: pa.RecordBatch, rules: Rules, group: str, faults: Faults
) -> Documents | None:
    """None if the batch has to go row by row: for lists, several columns, or to place a fault."""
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
            groups = [group_name(values[row], rules) for row in kept]
    except (Broken, pa.ArrowInvalid):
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


def _python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    columns = map(_python_values, batch.columns)
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _python_values(array: pa.Array) -> list[Any]:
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


def _python_value(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py()
    except UnicodeDecodeError as error:
        return bytes(error.object)


def _with_json_parsed(value: Any, kind: pa.DataType) -> Any:
    """`datasets` stores values of uneven shape, such as chat messages, as JSON in strings."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(kind):
        return {child.name: _with_json_parsed(value[child.name], child.type) for child in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_with_json_parsed(item, kind.value_type) for item in value]
    return value
