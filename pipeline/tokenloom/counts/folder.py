"""A counts folder: `table/*.parquet`, `samples/*.parquet` with one file a group, and a manifest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.batches import Batch, lengths_of
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.counter import Counting
from tokenloom.counts.samples import RUNNING_TEXT_BYTES, SAMPLE_SCHEMA, Sampling
from tokenloom.counts.table import schema_of
from tokenloom.errors import UserError
from tokenloom.runtime.manifest import read_manifest
from tokenloom.tokenizer.pipeline import TextPipeline

_ROWS_AT_ONCE = 250_000


@dataclass(frozen=True)
class GroupSize:
    """How much text a group has."""

    documents: int = 0
    bytes: int = 0
    # What its rows of the table stand for: the text after normalizing, without specials.
    counted_bytes: int = 0

    def __add__(self, other: Self) -> "GroupSize":
        return GroupSize(
            self.documents + other.documents,
            self.bytes + other.bytes,
            self.counted_bytes + other.counted_bytes,
        )


@dataclass(frozen=True)
class Counts:
    """A finished counts folder, read on demand."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def pipeline(self) -> TextPipeline:
        return TextPipeline.from_stored(self.manifest["pipeline"])

    @property
    def cut(self) -> tuple[str, ...]:
        """The special strings that were cut from the text."""
        return tuple(self.manifest["cut"])

    @property
    def max_repeats(self) -> int | None:
        return self.manifest.get("max_repeats")

    @property
    def kept_documents(self) -> int:
        """How many of its documents each word names."""
        return self.manifest.get("kept_documents", 0)

    def counting(self, *, native: bool) -> Counting:
        """How to count more text as this was counted, but for the names of documents."""
        native |= bool(self.max_repeats) and self.manifest["counter"] == "native"
        return Counting(self.pipeline, self.cut, native, self.max_repeats)

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.manifest["sampling"])

    @property
    def groups(self) -> dict[str, GroupSize]:
        return {name: GroupSize(**size) for name, size in self.manifest["groups"].items()}

    @property
    def sources(self) -> dict[str, list[str]]:
        """The groups of each source. Counts of earlier releases name no source."""
        return self.manifest.get("sources", {"": list(self.groups)})

    @property
    def table_files(self) -> list[str]:
        return [name for name in self.manifest["files"] if name.startswith("table/")]

    def tables(
        self, files: Sequence[str] | None = None, *, documents: bool = False
    ) -> Iterator[pa.Table]:
        """The table, or some of its files, in pieces. No two rows share group and pre-token."""
        for name in self.table_files if files is None else files:
            yield from self._read(name, schema_of(documents), _ROWS_AT_ONCE)

    def sample(self, group: str) -> pa.Table:
        """Both samples of a group, in order of hash. Of a large one, only the first pieces."""
        pieces = []
        for piece in self.sample_pieces(group):
            pieces.append(piece)
            if sum(lengths_of(each["text"]).sum() for each in pieces) > 2 * RUNNING_TEXT_BYTES:
                break
        return pa.concat_tables(pieces)

    def sample_pieces(self, group: str) -> Iterator[pa.Table]:
        with self._open(self.manifest["samples"][group]) as file:
            for piece in range(file.num_row_groups):
                yield file.read_row_group(piece, use_threads=False).cast(SAMPLE_SCHEMA)

    def _read(self, name: str, schema: pa.Schema, rows: int) -> Iterator[pa.Table]:
        with self._open(name) as file:
            for batch in file.iter_batches(rows, columns=schema.names, use_threads=False):
                yield pa.table(batch).cast(schema)

    @contextmanager
    def _open(self, name: str) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.folder / name, page_checksum_verification=True) as file:
                yield file
        except (OSError, ValueError) as error:
            raise UserError(
                f"{self.folder / name} is missing or damaged. Copy the folder again, or recount."
            ) from error


def open_counts(folder: Path) -> Counts:
    return Counts(folder, read_manifest(folder, "counts"))


def groups_by_source(texts: Sequence[Counts | Shard]) -> dict[str, list[str]]:
    """The groups that each source is known to have, where "" stands for unnamed ones."""
    found: dict[str, set[str]] = defaultdict(set)
    for each in texts:
        its = each.sources if isinstance(each, Counts) else {each.source: list(each.groups or ())}
        for source, groups in its.items():
            found[source].update(groups)
    return {source: sorted(found[source]) for source in sorted(found)}


class SourceReader:
    """Reads shards, and notes each source's groups, which with `group_by` only reading tells."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards
        self._found: dict[str, set[str]] = defaultdict(set)

    def batches(self, tally: ReadTally) -> Iterator[Batch]:
        for shard in self._shards:
            for batch in shard.batches(tally):
                self._found[shard.source].add(batch.group)
                yield batch

    @property
    def sources(self) -> dict[str, list[str]]:
        """As `groups_by_source`, of what has been read."""
        return {source: sorted(groups) for source, groups in sorted(self._found.items())}


def write_parquet(path: Path, pieces: Iterable[pa.Table]) -> None:
    """There must be one piece at least."""
    pieces = iter(pieces)
    first = next(pieces)
    with pq.ParquetWriter(
        path,
        first.schema,
        compression="lz4",
        use_dictionary=["group"],
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece, _ROWS_AT_ONCE)
