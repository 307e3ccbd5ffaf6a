"""Count a few shards into a part: a folder of tables on disk that appears whole or not at all.

A part is the unit of work of threads, processes and Dask alike, and the unit of resume.
"""

import json
import secrets
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from tokenloom.corpus.batches import Batch, check_group_count, lengths_of
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.counter import Counting, WordCounter
from tokenloom.counts.folder import GroupSize
from tokenloom.counts.samples import Sampler, Sampling
from tokenloom.counts.spill import spill_samples, spill_words
from tokenloom.counts.table import cut_long, make_table
from tokenloom.runtime.manifest import write_json
from tokenloom.runtime.retry import with_retries
from tokenloom.runtime.workspace import flush

_SUMMARY = "part.json"


@dataclass(eq=False)
class Part:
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
    threads: int
    table_bytes: int
    """What each thread may hold before it spills."""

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
            with suppress(ValueError):  # caught while it is being rewritten
                stored, text = map(int, file.read_text().split())
                self._readings[file.name] = stored, text
            if finished:
                file.unlink()
        readings = self._readings.values()
        return sum(stored for stored, _ in readings), sum(text for _, text in readings)


def count_part(task: CountTask) -> None:
    """Do a task, and try it again after a fault of the network."""
    with_retries(partial(_attempt, task), repeatable=all(shard.portable for shard in task.shards))


def _attempt(task: CountTask) -> None:
    part = Part(Path(tempfile.mkdtemp(dir=task.scratch)))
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

    def __init__(self, task: CountTask, part: Part) -> None:
        self._task, self._part = task, part
        self._batches = self._read()
        self._reading, self._updating = threading.Lock(), threading.Lock()
        self._failed = False

    def run(self) -> None:
        with ThreadPoolExecutor(self._task.threads) as pool:
            list(pool.map(self._count, range(self._task.threads)))

    def _read(self) -> Iterator[Batch]:
        tally, text_bytes, shown = self._part.tally, 0, 0.0
        for shard in self._task.shards:
            for batch in shard.batches(tally):
                text_bytes += batch.texts.nbytes
                if time.monotonic() - shown > 0.1:
                    shown = time.monotonic()
                    self._task.progress_file.write_text(f"{tally.stored_bytes} {text_bytes}")
                yield batch
        self._task.progress_file.write_text(f"{tally.stored_bytes} {text_bytes}")

    def _next(self) -> Batch | None:
        with self._reading:
            return None if self._failed else next(self._batches, None)

    def _count(self, thread: int) -> None:
        counters: dict[str, WordCounter] = defaultdict(self._task.counting.counter)
        samplers: dict[str, Sampler] = defaultdict(lambda: Sampler(self._task.sampling))
        held: dict[str, int] = {}
        held_bytes = spills = 0
        try:
            while (batch := self._next()) is not None:
                group, texts = batch.group, batch.texts
                with self._updating:
                    self._part.grow(group, GroupSize(len(texts), int(lengths_of(texts).sum())))
                counters[group].add(texts)
                samplers[group].add_texts(texts)
                before = held.get(group, 0)
                held[group] = counters[group].nbytes + samplers[group].nbytes
                held_bytes += held[group] - before
                if held_bytes > self._task.table_bytes:
                    self._spill(f"{thread}-{spills}", counters, samplers)
                    held, held_bytes, spills = {}, 0, spills + 1
            if counters:
                self._spill(f"{thread}-{spills}", counters, samplers)
        except BaseException:
            self._failed = True
            raise

    def _spill(
        self, name: str, counters: dict[str, WordCounter], samplers: dict[str, Sampler]
    ) -> None:
        part, tables = self._part, []
        word_file, sample_file = f"words-{name}.arrow", f"samples-{name}.arrow"
        spill_samples(part.folder / sample_file, {g: s.table() for g, s in samplers.items()})
        samplers.clear()
        while counters:
            group, counter = counters.popitem()
            words, counts, long_pretokens = cut_long(*counter.drain())
            with self._updating:
                part.grow(group, GroupSize(counted_bytes=int(lengths_of(words) @ counts)))
                part.long_pretokens += long_pretokens
                part.sample_files.setdefault(group, []).append(sample_file)
            if len(words):
                tables.append(make_table(group, words, counts))
        if tables:
            spill_words(part.folder / word_file, tables)
            part.word_files.append(word_file)
