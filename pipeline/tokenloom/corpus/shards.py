"""Shards, the stretches of a corpus that one worker reads from end to end, and their reading."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from tokenloom.corpus.batches import (
    BATCH_BYTES,
    SAMPLE_ROWS,
    Batch,
    Documents,
    StreamedDocument,
    regroup,
    with_origins,
)
from tokenloom.corpus.documents import prepare_documents
from tokenloom.corpus.duplicates import Duplicates, without_duplicates
from tokenloom.corpus.faults import BrokenInput, FaultHandler, ReadTally
from tokenloom.corpus.files import File, FileSlice
from tokenloom.corpus.formats.table import import_function
from tokenloom.corpus.hub_addresses import Pin
from tokenloom.corpus.rows import documents_in_rows, documents_in_tables, sample_of
from tokenloom.corpus.rules import Render, Rules


@dataclass(frozen=True, kw_only=True)
class Shard(ABC):
    name: str
    """For messages and the manifest, so without credentials."""
    source: str
    """The name of its source, or nothing for an unnamed one."""
    identity: str | None
    """A digest of what is read and how. None where a change could go unnoticed."""
    size: int | None
    """The stored bytes that it will read, if known."""
    text_bytes: int | None
    """A rough estimate of the text that it will yield."""
    remote: bool
    portable: bool
    """Whether it can be pickled and read in another process."""
    holds_gil: bool
    """Whether reading it is Python's work, so that threads would gain nothing."""
    groups: tuple[str, ...] | None
    """The groups that it yields, if they are known before reading."""
    rules: Rules = field(repr=False)
    notes: tuple[str, ...] = ()
    """What planning has to warn of."""
    unseen_columns: tuple[str, ...] = ()
    """The columns of text that its source's first rows lack."""
    changed: int = 0
    """When a local file of it last changed in any way, in nanoseconds."""
    pins: tuple[Pin, ...] = ()
    """The commits of its source's Hub datasets. Only a source's first shard has any."""
    duplicates: Duplicates | None = None
    """What `corpus.dedup` leaves out, once `counts/deduplicate.py` has found it."""

    def batches(self, tally: ReadTally) -> Iterator[Batch]:
        """Read the shard from its start, adding to `tally` on the way."""
        with closing(self.documents(tally)) as stream:
            yield from regroup(each for documents in stream for each in documents.repeated())

    def weighted_batches(self, tally: ReadTally) -> Iterator[Batch]:
        """Like `batches`, but a row that counts many times comes once, with its `copies`."""
        with closing(self.documents(tally)) as stream:
            yield from regroup(with_origins(stream))

    def documents(self, tally: ReadTally) -> Generator[Documents, None, None]:
        """The documents in the order of their files, whatever their groups."""
        tally.note(*self.notes)
        with closing(self._prepared(tally)) as stream:
            if self.rules.dedup and self.duplicates:
                unit = self.rules.dedup
                yield from without_duplicates(stream, unit, self.duplicates, tally, self.name)
            else:
                yield from stream

    def cutting_where(self, splits_cleanly: Callable[[str, str], bool]) -> "Shard":
        """The same shard, with another test of where a long document may be cut."""
        return replace(self, rules=replace(self.rules, splits_cleanly=splits_cleanly))

    def rendering(self, render: Render) -> "Shard":
        """The same shard, in which a conversation is one document, and not one for each message."""
        return replace(self, rules=replace(self.rules, render=render))

    def _prepared(self, tally: ReadTally) -> Generator[Documents, None, None]:
        with closing(self._read(tally)) as stream:
            yield from prepare_documents(stream, self.rules, tally, self.name)

    @abstractmethod
    def _read(self, tally: ReadTally) -> Generator[Documents | StreamedDocument, None, None]: ...


@dataclass(frozen=True, kw_only=True)
class FileShard(Shard):
    parts: tuple[FileSlice, ...] = field(repr=False)
    ignored_files: int
    """How many files its source's folders held besides. Only a source's first shard has any."""

    def _read(self, tally: ReadTally) -> Generator[Documents | StreamedDocument, None, None]:
        tally.ignored_files += self.ignored_files
        opened = 0
        try:
            for part in self.parts:
                opened += 1
                yield from _read_part(part, self.rules, tally)
        except GeneratorExit:
            tally.add_unread([part.file.shown_basename for part in self.parts[opened:]])
            raise


def sample_file(file: File, rules: Rules) -> Sequence[object]:
    """The first rows of a file of records. A fault after the first is left for reading to find."""
    part = FileSlice(file, file.size, None)
    read = import_function(file.format.reader)
    faults = FaultHandler(file.name, rules.skip, ReadTally())
    rows = []

    def on_read(size: int) -> None:
        faults.tally.stored_bytes += size
        if faults.tally.broken > SAMPLE_ROWS:
            raise BrokenInput("there is nothing to learn from this file")

    try:
        if file.format.is_archive:
            with closing(read(part, rules, faults, on_read)) as members:
                samples = (sample_file(each, rules) for each in members if not each.format.is_text)
                return next(filter(None, samples), [])
        if file.format.is_columnar:
            return sample_of(read(part, None, faults, on_read))
        with closing(read(part, rules, faults, on_read)) as numbered:
            for _, row in islice(numbered, SAMPLE_ROWS):
                rows.append(row)
                faults.skip = True
                if faults.tally.stored_bytes > BATCH_BYTES:
                    break
    except BrokenInput as fault:
        faults.report(fault)
    return rows


def _read_part(
    part: FileSlice, rules: Rules, tally: ReadTally
) -> Iterator[Documents | StreamedDocument]:
    """Read a file, or a part of one, with its format's reader."""
    file, group = part.file, rules.group_of(part.file)
    by_row, lines_before = file.format.is_columnar, cache(part.records_before)
    faults = FaultHandler(file.name, rules.skip, tally, by_row, lines_before)
    if not file.format.is_archive and (part.span is None or part.span.start == 0):
        tally.files += 1
    left = part.size

    def on_read(size: int) -> None:
        nonlocal left
        if left is not None:
            size = min(size, left)
            left -= size
        tally.stored_bytes += size

    try:
        contents = import_function(file.format.reader)(part, rules, faults, on_read)
        if file.format.is_text:
            yield from contents
        elif file.format.is_archive:
            for member in contents:  # whose bytes are counted as the archive's
                yield from _read_part(FileSlice(member, 0, None), rules, tally)
        elif file.format.is_columnar:
            yield from documents_in_tables(contents, rules, group, faults)
        else:
            yield from documents_in_rows(contents, rules, group, faults)
    except BrokenInput as fault:
        faults.report(fault)
    on_read(part.size or 0)
