"""Count a few shards into a part: a folder that appears whole or not at all.

A part is the unit of work of threads, processes and Dask alike, and the unit of resume. It holds
spills: tables sorted into buckets, so that any bucket can be summed alone. Spills are read, not
mapped, because the kernel maps far more than is touched and that counts as memory.
"""

import json
import secrets
import shutil
import tempfile
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import Batch, Documents, check_group_count, lengths_of, regroup
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.counter import BatchCounter, Counting
from tokenloom.counts.folder import GroupSize
from tokenloom.counts.samples import Sampler, Sampling
from tokenloom.counts.table import sum_rows, word_hashes
from tokenloom.counts.workers import Workers
from tokenloom.errors import UserError, with_retries
from tokenloom.runtime.manifest import write_json
from tokenloom.runtime.workspace import flush

_SUMMARY = "part.json"
BUCKETS = 256
_MOST_BYTES_A_BATCH = 10**16  # so that sums stay within 64 bits
_SORTED_ROWS = 100_000  # at a time, which stays in the processor's cache
_WORDS_A_BATCH, _DOCUMENTS_A_BATCH = 4096, 32


@dataclass(eq=False)
class PartialCounts:
    """What a part's folder holds, and what was read to make it."""

    folder: Path
    tally: ReadTally = field(default_factory=ReadTally)
    groups: dict[str, GroupSize] = field(default_factory=dict)
    long_pretokens: int = 0
    word_files: list[str] = field(default_factory=list)
    sample_files: dict[str, list[str]] = field(default_factory=dict)

    def grow(self, group: str, size: GroupSize) -> None:
        self.groups[group] = self.groups.get(group, GroupSize()) + size
        check_group_count(len(self.groups))

    def save(self) -> None:
        write_json(self.folder / _SUMMARY, asdict(self) | {"folder": None})

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / _SUMMARY).read_bytes())
        groups = {name: GroupSize(**size) for name, size in stored["groups"].items()}
        return cls(
            **stored | {"folder": folder, "tally": ReadTally(**stored["tally"]), "groups": groups}
        )


@dataclass(frozen=True)
class CountTask:
    """The shards that one worker counts into the part `folder`."""

    shards: tuple[Shard, ...]
    counting: Counting
    sampling: Sampling
    folder: Path
    scratch: Path
    workers: Workers

    @property
    def progress_file(self) -> Path:
        """The file that holds the bytes read so far. Work stops once its folder is gone."""
        return self.scratch / "progress" / self.folder.name


class TaskMonitor:
    """Reads the tasks' progress files. Leaving its `with` block stops the tasks."""

    def __init__(self, tasks: Sequence[CountTask]) -> None:
        self._folder = tasks[0].progress_file.parent
        self._parts = {task.progress_file.name: task.folder for task in tasks}
        self._readings: dict[str, tuple[int, int]] = {}

    def __enter__(self) -> None:
        self._folder.mkdir()

    def __exit__(self, *error: object) -> None:
        self._folder.rename(self._folder.with_name(secrets.token_hex(8)))

    def read(self) -> tuple[int, int]:
        """The stored bytes and the bytes of text that all tasks have read."""
        for file in self._folder.iterdir():
            finished = self._parts[file.name].exists()
            with suppress(ValueError):  # caught before it was first written
                stored, text = map(int, file.read_text().split())
                self._readings[file.name] = stored, text
            if finished:
                file.unlink()
        readings = self._readings.values()
        return sum(stored for stored, _ in readings), sum(text for _, text in readings)


def count_part(task: CountTask) -> None:
    """Do a task, and try it again after a fault of the network."""
    with_retries(partial(_attempt, task), repeatable=all(shard.portable for shard in task.shards))


def spill_words(path: Path, tables: Sequence[pa.Table]) -> None:
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    pieces, edges = [], []
    for piece in table.to_batches(_SORTED_ROWS):
        buckets = word_hashes(piece["pretoken"], seed=0).astype(np.uint8)
        pieces.append(piece.take(np.argsort(buckets, kind="stable")))
        edges.append([0, *np.cumsum(np.bincount(buckets, minlength=BUCKETS)).tolist()])
    del table
    if len(pieces) > 1:
        pieces = [
            piece[starts[bucket] : starts[bucket + 1]]
            for bucket in range(BUCKETS)
            for piece, starts in zip(pieces, edges, strict=True)
        ]
    bucket_starts = np.sum(edges, axis=0).tolist()
    _write_spill(path, pa.Table.from_batches(pieces), _WORDS_A_BATCH, bucket_starts)


def sum_buckets(
    paths: Iterable[Path], buckets: range, limit: int, *, native: bool, kept_documents: int = 0
) -> pa.Table:
    """Sum these buckets of every spill, taking in about `limit` bytes between sums."""
    summed = partial(sum_rows, native=native, kept_documents=kept_documents)
    tables: list[pa.Table] = []
    waiting = 0
    for path in paths:
        tables.append(_read_spill(path, lambda at, _: (at[buckets.start], at[buckets.stop])))
        waiting += tables[-1].get_total_buffer_size()
        if waiting > limit:
            tables, waiting = [summed(tables)], 0
    return summed(tables)


def spill_samples(path: Path, samples: Mapping[str, pa.Table]) -> None:
    edges = accumulate(map(len, samples.values()), initial=0)
    spans = dict(zip(samples, pairwise(edges), strict=True))
    _write_spill(path, pa.concat_tables(samples.values()), _DOCUMENTS_A_BATCH, spans)


def read_sample(path: Path, group: str, hashes: range | None = None) -> pa.Table:
    """A group's documents, or those with these hashes."""

    def rows_in(index: Mapping[str, list[int]], hash_at: Callable[[int], int]) -> list[int]:
        first, last = index[group]
        if hashes is None:
            return [first, last]
        edges = hashes.start, hashes.stop
        return [bisect_left(range(last), edge, first, key=hash_at) for edge in edges]

    return _read_spill(path, rows_in)


def _attempt(task: CountTask) -> None:
    part = PartialCounts(Path(tempfile.mkdtemp(dir=task.scratch)))
    try:
        _PartCounter(task, part).run()
        part.save()
        flush(part.folder)
        try:
            part.folder.rename(task.folder)
        except OSError:
            if not task.folder.exists():  # else a worker that was thought dead finished first
                raise
    finally:
        shutil.rmtree(part.folder, ignore_errors=True)


class _PartCounter:
    """Counts a task's batches on all its threads, so that even one big file uses them all."""

    def __init__(self, task: CountTask, part: PartialCounts) -> None:
        self._task, self._part = task, part
        self._batches = self._read()
        self._reading, self._updating = threading.Lock(), threading.Lock()
        self._failed = False

    def run(self) -> None:
        threads = self._task.workers.threads_each
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(self._count, range(threads)))

    def _read(self) -> Iterator[Batch]:
        tally, text_bytes, shown = self._part.tally, 0, 0.0
        batches: Iterator[Batch] = chain.from_iterable(
            shard.weighted_batches(tally) for shard in self._task.shards
        )
        if len(self._task.shards) > 1:  # tiny ones, and each batch has a fixed cost
            batches = regroup(
                Documents(each.texts, each.group, each.copies, origins=each.origins)
                for each in batches
            )
        for batch in batches:
            text_bytes += batch.texts.nbytes
            if time.monotonic() - shown > 0.1:
                shown = time.monotonic()
                self._show(tally.stored_bytes, text_bytes)
            yield batch
        self._show(tally.stored_bytes, text_bytes)

    def _show(self, stored_bytes: int, text_bytes: int) -> None:
        # Not emptied first, which would make some file systems wait for the disk.
        self._task.progress_file.touch()
        with self._task.progress_file.open("r+") as file:
            file.write(f"{stored_bytes:20} {text_bytes:20}")

    def _next(self) -> Batch | None:
        with self._reading:
            return None if self._failed else next(self._batches, None)

    def _count(self, thread: int) -> None:
        counters: dict[str, BatchCounter] = defaultdict(self._task.counting.batch_counter)
        samplers: dict[str, Sampler] = defaultdict(lambda: Sampler(self._task.sampling))
        held: dict[str, int] = {}
        held_bytes = spills = 0
        try:
            while (batch := self._next()) is not None:
                group, texts = batch.group, batch.texts
                with self._updating:
                    self._part.grow(group, _size_of(batch))
                counters[group].add(batch)
                samplers[group].add_texts(texts, batch.copies)
                before = held.get(group, 0)
                held[group] = counters[group].nbytes + samplers[group].nbytes
                held_bytes += held[group] - before
                if held_bytes > self._task.workers.table_bytes:
                    self._spill(f"{thread}-{spills}", counters, samplers)
                    held, held_bytes, spills = {}, 0, spills + 1
            if counters:
                self._spill(f"{thread}-{spills}", counters, samplers)
        except BaseException:
            self._failed = True
            raise

    def _spill(
        self, name: str, counters: dict[str, BatchCounter], samplers: dict[str, Sampler]
    ) -> None:
        part, tables = self._part, []
        word_file, sample_file = f"words-{name}.arrow", f"samples-{name}.arrow"
        spill_samples(part.folder / sample_file, {g: s.table() for g, s in samplers.items()})
        samplers.clear()
        while counters:
            group, counter = counters.popitem()
            table, long_pretokens = counter.drain(group)
            counted_bytes = int(lengths_of(table["pretoken"]) @ table["count"].to_numpy())
            with self._updating:
                part.grow(group, GroupSize(counted_bytes=counted_bytes))
                part.long_pretokens += long_pretokens
                part.sample_files.setdefault(group, []).append(sample_file)
            if len(table):
                tables.append(table)
        if tables:
            spill_words(part.folder / word_file, tables)
            part.word_files.append(word_file)


def _size_of(batch: Batch) -> GroupSize:
    lengths = lengths_of(batch.texts)
    if batch.copies is None:
        return GroupSize(len(lengths), int(lengths.sum()))
    if lengths @ batch.copies.astype(float) > _MOST_BYTES_A_BATCH:
        raise UserError("corpus.count_column stands for over 10 PB of text. Scale the counts down.")
    return GroupSize(int(batch.copies.sum()), int(lengths @ batch.copies))


def _write_spill(path: Path, table: pa.Table, rows_a_batch: int, index: object) -> None:
    schema = table.schema.with_metadata({"index": json.dumps([rows_a_batch, index])})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for first in range(0, len(table), rows_a_batch):
            writer.write_batch(pa.concat_batches(table.slice(first, rows_a_batch).to_batches()))


def _read_spill(path: Path, rows_in: Callable[[Any, Any], Sequence[int]]) -> pa.Table:
    """The rows from one to before another, found by the file's index and a row's first value."""
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        rows_a_batch, index = json.loads(reader.schema.metadata[b"index"])
        first, last = rows_in(
            index, lambda row: reader.get_batch(row // rows_a_batch)[0][row % rows_a_batch].as_py()
        )
        batches = map(reader.get_batch, range(first // rows_a_batch, -(-last // rows_a_batch)))
        table = pa.Table.from_batches(batches, reader.schema.remove_metadata())
    return table.slice(first % rows_a_batch, last - first)
