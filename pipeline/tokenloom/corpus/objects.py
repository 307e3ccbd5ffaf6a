"""A corpus that is handed over in Python: texts, a data frame, a table or a `datasets` object."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tokenloom.corpus.batches import SAMPLE_ROWS, Documents, StreamedDocument
from tokenloom.corpus.column_choice import choose_columns
from tokenloom.corpus.columns import DEFAULT_COLUMN
from tokenloom.corpus.faults import BrokenInput, FaultHandler, ReadTally, network_fault
from tokenloom.corpus.rows import documents_in_rows, documents_in_tables, sample_of
from tokenloom.corpus.rules import BY_FILE, Rules
from tokenloom.corpus.shards import Shard
from tokenloom.corpus.sources import CorpusSource, choose_split
from tokenloom.errors import UserError

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pandas import DataFrame

_NAME = "data"
_ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class _Contents:
    read: Callable[[], Iterable[object]]
    """Rows, or Arrow batches, from the start."""
    in_arrow: bool = False
    text_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class ObjectShard(Shard):
    contents: _Contents = field(repr=False)

    def _read(self, tally: ReadTally) -> Generator[Documents | StreamedDocument, None, None]:
        faults = FaultHandler(self.name, self.rules.skip, tally, by_row=True)
        try:
            with _network_faults():
                items = self.contents.read()
                if self.contents.in_arrow:
                    yield from documents_in_tables(items, self.rules, self.rules.group, faults)
                else:
                    rows = enumerate(items, 1)
                    yield from documents_in_rows(rows, self.rules, self.rules.group, faults)
        except BrokenInput as fault:
            faults.report(fault)


def object_shard(data: Any, source: CorpusSource, rules: Rules) -> Shard:
    """The one shard that reads `data`."""
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        data = data[choose_split(data, source, _NAME)]
    else:
        source.refuse(["split"], "data without splits")
    keys = ["format", "name", "revision", "data_dir", "data_files", "encoding"]
    source.refuse(keys, "data that is given in Python")
    if rules.group_by == BY_FILE:
        raise UserError("corpus.group_by=file needs files. For data in Python, name a column.")

    with _network_faults():
        contents = _contents(data)
        if contents.in_arrow:
            sample = list(sample_of(contents.read()))
        else:
            sample = list(islice(contents.read(), SAMPLE_ROWS))
    if not sample:
        raise UserError("The data is empty. If it is a generator, it may have been used up.")
    if all(isinstance(row, str | os.PathLike) and os.path.isfile(row) for row in sample):  # noqa: PTH113
        raise UserError('The data is names of files. To read those, pass corpus={"path": […]}.')
    if isinstance(data, Iterator) and rules.dedup:
        raise UserError("corpus.dedup reads the data twice, and it is a generator. Pass a list.")
    if isinstance(data, Iterator):
        contents = _Contents(_once(chain(sample, data)))
    sizes = [size for size in (contents.text_bytes, rules.max_bytes) if size is not None]
    choice = choose_columns(sample, _NAME, rules, source, complete=len(sample) < SAMPLE_ROWS)
    notes = source.idle(["header", "quoting", "sample"], "data that is given in Python")
    return ObjectShard(
        name=_NAME,
        source=source.name,
        identity=None,
        size=None,
        text_bytes=min(sizes, default=None),
        remote=False,
        portable=False,
        holds_gil=not contents.in_arrow,
        groups=None if rules.group_by else (rules.group,),
        rules=choice.rules,
        notes=(*choice.notes, *notes),
        unseen_columns=choice.unseen,
        contents=contents,
    )


def _is(data: object, module: str, *classes: str) -> bool:
    """Like `isinstance`. An object can't come from a module that nobody has imported."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple(getattr(loaded, name) for name in classes))


def _contents(data: Any) -> _Contents:
    if isinstance(data, str | bytes | os.PathLike):
        raise UserError(
            "The data is a single string or path. For files or a dataset, pass "
            'corpus={"path": …}; for one text, pass a list that holds it.'
        )
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({DEFAULT_COLUMN: data})
    if isinstance(data, pa.RecordBatch):
        return _Contents(lambda: [data], True, data.nbytes)
    if isinstance(data, pa.Table):
        return _Contents(data.to_batches, True, data.nbytes)
    if _is(data, "pandas", "Series"):
        data = data.to_frame(DEFAULT_COLUMN)
    if _is(data, "pandas", "DataFrame"):
        return _Contents(lambda: _frame_rows(data), False, int(data.memory_usage(deep=True).sum()))
    if _is(data, "datasets", "Dataset"):
        return _dataset_contents(data)
    if _is(data, "datasets", "IterableDataset"):
        # After a `map` the types are unknown, and Arrow would have to guess them.
        if data.features is None:
            return _Contents(lambda: data.with_format(None))
        return _Contents(lambda: _dataset_batches(data.with_format("arrow")), True)
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise UserError(
            f"The data is of type {type(data).__name__}. Pass texts, rows, a data frame, "
            "an Arrow table or a datasets object."
        )
    if isinstance(data, list | tuple) and all(isinstance(text, str) for text in data):
        return _Contents(lambda: data, False, sum(map(len, data)))
    return _Contents(lambda: data)


def _dataset_contents(dataset: "Dataset") -> _Contents:
    size = dataset.data.nbytes * len(dataset) // max(dataset.data.num_rows, 1)
    form = dataset.format
    if form["type"] == "custom":  # `with_transform`, which another format would replace
        return _Contents(lambda: dataset, False, size)
    shown = dataset.with_format("arrow", None if form["output_all_columns"] else form["columns"])
    return _Contents(lambda: _dataset_batches(shown), True, size)


def _dataset_batches(dataset: "Dataset | IterableDataset") -> Iterator[pa.RecordBatch]:
    for table in dataset.iter(batch_size=_ROWS_AT_ONCE):
        yield from table.combine_chunks().to_batches()


def _frame_rows(frame: "DataFrame") -> Iterator[dict[str, object]]:
    names = list(map(str, frame.columns))
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        rows = frame.iloc[start : start + _ROWS_AT_ONCE].astype(object)
        for cells in rows.where(rows.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(names, cells, strict=True))


def _once(rows: Iterator[object]) -> Callable[[], Iterator[object]]:
    """Let a generator be read once. A second reading would quietly give only what is left."""
    unread = [rows]

    def read() -> Iterator[object]:
        if not unread:
            raise UserError(
                "The data is a generator, which can't be read again. Pass a list or a dataset."
            )
        return unread.pop()

    return read


@contextmanager
def _network_faults() -> Iterator[None]:
    """Report a fault of the network. Other errors are the caller's, and keep their traceback."""
    try:
        yield
    except Exception as error:
        if transient := network_fault(error, _NAME):
            raise transient from error
        raise
