"""Turn rows of Python values, or Arrow tables, into documents.

A table's column of strings never leaves Arrow's buffers.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Number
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
from tokenloom.corpus.columns import DEFAULT_COLUMN, MISSING, as_row, cell_at, match_name, texts_in
from tokenloom.corpus.conversations import TOOLS_COLUMN, is_conversation, read_conversation
from tokenloom.corpus.faults import BrokenInput, FaultHandler, ReadTally
from tokenloom.corpus.rules import Rules
from tokenloom.errors import suggest

MAX_COPIES = 10**13

_WHOLE_NUMBER = re.compile(r"(\d{1,20})(?:\.00?)?")
_NOT_IN_A_NAME = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_EMPTY_TEXT = text_array([b""])[0]


def documents_in_rows(
    rows: Iterable[tuple[int, object]], rules: Rules, group: str, faults: FaultHandler
) -> Iterator[Documents]:
    gathered = _Gathered(rules, group, faults.tally)
    plain_column = rules.columns[0] if rules.plain else None
    try:
        for line, row in rows:
            if rules.guessed and type(row) is dict and DEFAULT_COLUMN in row:
                note_passed_text(rules, faults.tally)
            try:
                if (
                    plain_column
                    and type(row) is dict
                    and type(text := row.get(plain_column)) is str
                ):
                    gathered.texts.append(text.encode())
                    gathered.size += len(text) + 1
                else:
                    gathered.add(as_row(row))
            except UnicodeEncodeError:
                faults.report(
                    BrokenInput("the text holds half a surrogate pair or a stray byte"), line
                )
            except RecursionError:
                faults.report(BrokenInput("the text is nested too deeply"), line)
            except BrokenInput as fault:
                faults.report(fault, line)
            if gathered.size >= BLOCK_BYTES:
                yield from gathered.drain()
    except Exception:
        # What precedes a fault is sound, and may fill `max_bytes` so that the fault never matters.
        yield from gathered.drain()
        raise
    yield from gathered.drain()


class _Gathered:
    """The texts of some rows, with the group and the count of each where columns give those."""

    def __init__(self, rules: Rules, group: str, tally: ReadTally) -> None:
        self._rules, self._group, self._tally = rules, group, tally
        self.texts: list[bytes] = []
        self._groups: list[str] = []
        self._copies: list[int] = []
        self._conversations: set[int] = set()  # their places in `texts`
        self.size = 0

    def add(self, row: Mapping[object, object]) -> None:
        """Add all of a row's texts, or none if it is broken or doesn't meet `where`."""
        rules = self._rules
        for comparison in rules.where:
            cell = cell_at(row, comparison.column)
            if not comparison.holds(None if cell is MISSING else cell):
                self._tally.filtered += 1
                return
        found, rendered = {}, set()
        for column in rules.columns:
            if (cell := cell_at(row, column)) is MISSING:
                continue
            if rules.render and is_conversation(cell):
                parts = read_conversation(cell, row, rules.drop, self._tally)
                found[column] = [rules.render(*parts).encode()]
                rendered.add(column)
            else:
                found[column] = [text.encode() for text in texts_in(cell, column)]
        if not found:
            raise BrokenInput(f"the row has no {' or '.join(rules.columns)}", "Check corpus.column")
        group, copies = self._group, 1
        if rules.group_column:
            group = _group_name(cell_at(row, rules.group_column), rules)
        if rules.count_column and not (
            copies := copies_in(cell_at(row, rules.count_column), rules)
        ):
            self._tally.empty += 1
            return
        for column, texts in found.items():
            size = sum(map(len, texts))
            if column in rendered:
                self._conversations.add(len(self.texts))
            self.texts += texts
            self.size += size + 1
            if not rules.plain:
                self._groups += [group] * len(texts)
                self._copies += [copies] * len(texts)
                self._tally.add_column(group, column, size)

    def drain(self) -> list[Documents]:
        rules = self._rules
        documents = Documents(
            text_array(self.texts),
            self._groups if rules.group_column else self._group,
            np.array(self._copies, np.int64) if rules.count_column else None,
        )
        if rules.plain and self.texts:
            self._tally.add_column(self._group, rules.columns[0], documents.size())
        self.texts, self._groups, self._copies, self.size = [], [], [], 0
        if not self._conversations:
            return [documents]
        runs = []
        for rendered, places in groupby(range(len(documents)), self._conversations.__contains__):
            run = documents.take(np.fromiter(places, np.intp))
            runs.append(replace(run, kind="conversations") if rendered else run)
        self._conversations = set()
        return runs


def note_passed_text(rules: Rules, tally: ReadTally) -> None:
    tally.note(
        f"Later rows have a column called text, but {rules.columns[0]} was read, as in the first. "
        "Set corpus.column, or make such files a source of their own."
    )


def copies_in(cell: object, rules: Rules) -> int:
    """How many times a row counts, by its cell in `count_column`."""
    text = str(cell).strip() if isinstance(cell, str | Number) else ""
    # Not 1.000, which is a thousand in much of the world.
    if not (match := _WHOLE_NUMBER.fullmatch(text)) or int(match[1]) > MAX_COPIES:
        raise BrokenInput(
            f"the count in column {rules.count_column!r} is not a whole number "
            f"from 0 to {MAX_COPIES:,}",
            "Write counts in plain digits, check corpus.count_column",
        )
    return int(match[1])


def top_level_columns(names: list[str], rules: Rules) -> list[str]:
    """The columns of a table that have to be read. It needs only one of those of text."""
    found, absent = [], []
    for path, key in rules.needed_columns():
        name = match_name(path, names)
        if name is MISSING and (name := match_name(path.partition(".")[0], names)) is MISSING:
            absent.append(path)
            if key != "column" or len(absent) == len(rules.columns):
                raise BrokenInput(
                    f"there is no column {path}", f"{suggest(path, names)} Check corpus.{key}"
                )
        else:
            found.append(name)
    if rules.render and rules.has_conversations and TOOLS_COLUMN in names:
        found.append(TOOLS_COLUMN)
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
    if isinstance(cell, list | dict):
        cause = f"{rules.group_by} is a list or a mapping, so it can't name a group"
        raise BrokenInput(cause, "Check corpus.group_by")
    if not (name := str(cell)).isprintable() and _NOT_IN_A_NAME.search(name):
        cause = f"{rules.group_by} can't name a group, as {name[:20]!a} has a control character"
        raise BrokenInput(cause, "Check corpus.group_by")
    return name.lower() if isinstance(cell, bool) else name


def _from_strings(
    batch: pa.RecordBatch, rules: Rules, group: str, faults: FaultHandler
) -> Documents | None:
    """The batch's documents, or None if lists, several columns or a fault need it read by row."""
    arrays = {path: _array_at(batch, path) for path, _ in rules.needed_columns()}
    if rules.columns[1:] or rules.count_column or any(array is None for array in arrays.values()):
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
    documents = Documents(pc.fill_null(texts, _EMPTY_TEXT) if texts.null_count else texts, groups)
    if isinstance(groups, str):
        faults.tally.add_column(groups, rules.columns[0], documents.size())
    else:
        for name, size in zip(groups, np.diff(documents.offsets()).tolist(), strict=True):
            faults.tally.add_column(name, rules.columns[0], size)
    return documents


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
