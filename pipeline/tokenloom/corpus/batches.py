"""The Arrow batches that text travels in, and the sizes that bound memory while reading."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.errors import UserError
from tokenloom.runtime.budget import MB

MAX_DOCUMENT_BYTES = MB
"""A longer document is split into pieces, each a document of its own from then on."""
MAX_RECORD_BYTES = 128 * MB
"""A line of JSON, an element of a JSON array or a row of CSV has to fit in memory whole."""
MAX_GROUPS = 10_000
BATCH_BYTES = 4 * MB
BLOCK_BYTES = 256 * 1024
SAMPLE_ROWS = 100
"""The rows that planning looks at to learn a source's columns."""

PART_BYTES = 64 * MB
"""A local file that can be divided is read in parts of this size, up to twice that."""


@dataclass(frozen=True)
class Batch:
    """Documents of one group: valid UTF-8, none null, empty or over `MAX_DOCUMENT_BYTES`."""

    group: str
    texts: pa.LargeStringArray
    copies: NDArray[np.int64] | None = None
    """How many times each text counts, if not once. Only `Shard.weighted_batches` gives these."""
    origins: NDArray[np.uint64] | None = None
    """Likewise: for a later piece of a long document the hash of its first, and else 0."""


@dataclass(frozen=True)
class Documents:
    """Texts without nulls, in the order of their file, with one group for all or one for each."""

    texts: pa.LargeStringArray
    groups: str | list[str]
    copies: NDArray[np.int64] | None = None
    kind: Literal["texts", "continuation", "conversations"] = "texts"
    """A continuation is one more piece of the text before it. Conversations have been rendered."""
    origins: NDArray[np.uint64] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Documents":
        groups = self.groups if isinstance(self.groups, str) else self.groups[rows]
        return self._at(rows, self.texts[rows], groups)

    def take(self, rows: NDArray[np.intp]) -> "Documents":
        groups = self.groups if isinstance(self.groups, str) else [self.groups[i] for i in rows]
        return self._at(rows, take_rows(self.texts, rows), groups)

    def _at(
        self, rows: slice | NDArray[np.intp], texts: pa.Array, groups: str | list[str]
    ) -> "Documents":
        copies = None if self.copies is None else self.copies[rows]
        origins = None if self.origins is None else self.origins[rows]
        return Documents(texts, groups, copies, self.kind, origins)

    def repeated(self) -> Iterator["Documents"]:
        """Each text as many times as it counts, about a batch at a time."""
        if self.copies is None or not len(self):
            yield self
            return
        once, ends = replace(self, copies=None), np.cumsum(self.copies)
        step = max(BATCH_BYTES // (int(np.diff(self.offsets()).max()) + 64), 1)
        for start in range(0, ends[-1], step):
            yield once.take(ends.searchsorted(range(start, min(start + step, ends[-1])), "right"))

    def offsets(self) -> NDArray[np.int64]:
        """Where each text starts and the last one ends, in bytes from the start of the first."""
        return buffers_of(self.texts)[1]

    def size(self) -> int:
        return int(self.offsets()[-1])

    def count_within(self, size: int) -> int:
        """How many of the first texts fit in `size` bytes."""
        return int(np.searchsorted(self.offsets(), size, side="right")) - 1


@dataclass(frozen=True)
class StreamedDocument:
    """One document that may not fit in memory, as the pieces that it is split into."""

    pieces: Iterator[bytes]
    group: str
    copies: NDArray[np.int64] | None = None


def text_array(texts: Sequence[bytes]) -> pa.LargeStringArray:
    """Wrap UTF-8 without checking it. `pa.array` would import pandas, which takes a while."""
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))
    )


def take_rows(array: pa.Array, rows: Sequence[int] | NDArray[np.intp]) -> pa.Array:
    """`array.take(rows)`, likewise without importing pandas."""
    indices = pa.py_buffer(np.ascontiguousarray(rows, dtype=np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, indices]))


def buffers_of(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a large binary or string array end to end, and where each value starts."""
    if not len(words):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, raw_offsets, data = words.buffers()
    offsets = np.frombuffer(raw_offsets, np.int64, len(words) + 1, 8 * words.offset)
    first, last = offsets[0], offsets[-1]
    return np.frombuffer(data or b"", np.uint8)[first:last], offsets - first if first else offsets


def lengths_of(words: pa.Array) -> np.ndarray:
    """The size of each value, in bytes."""
    return np.asarray(pc.binary_length(words))


def character_boundary(text: bytes, position: int) -> int:
    """The last place up to `position` that is not inside a character."""
    for place in range(position, max(position - 4, -1), -1):
        if place >= len(text) or text[place] & 0xC0 != 0x80:
            return place
    return position


def check_group_count(groups: int) -> None:
    if groups > MAX_GROUPS:
        raise UserError(
            f"corpus.group_by makes over {MAX_GROUPS:,} groups. "
            "Name a column with few values, such as a language."
        )


def with_origins(stream: Iterable[Documents]) -> Iterator[Documents]:
    """Tell each later piece of a long document which document it is of."""
    first, origin = None, 0
    for documents in stream:
        if documents.kind == "continuation" and first:
            origin = origin or xxh3_64_intdigest(first.texts[-1].as_buffer())
            documents = replace(documents, origins=np.array([origin], np.uint64))
        else:
            first, origin = documents, 0
        yield documents


def regroup(stream: Iterable[Documents]) -> Iterator[Batch]:
    """Gather documents by group, holding back no more than one batch's worth in all."""
    waiting: dict[str, list[Documents]] = defaultdict(list)
    seen: set[str] = set()
    room = BATCH_BYTES

    def flush() -> Iterator[Batch]:
        for group in list(waiting):
            yield _joined(group, waiting.pop(group))

    for documents in stream:
        while len(documents):
            head = documents[: documents.count_within(room)]
            documents = documents[len(head) :]
            if len(head):
                room -= head.size()
                for group, members in _by_group(head):
                    waiting[group].append(members)
                    seen.add(group)
            check_group_count(len(seen))
            if len(documents):
                yield from flush()
                room = BATCH_BYTES
    yield from flush()


def _joined(group: str, several: list[Documents]) -> Batch:
    texts = pa.concat_arrays([each.texts for each in several])

    def column(arrays: list[np.ndarray | None], default: np.generic) -> np.ndarray | None:
        if all(array is None for array in arrays):
            return None
        pairs = zip(several, arrays, strict=True)
        return np.concatenate([np.full(len(d), default) if a is None else a for d, a in pairs])

    copies = column([each.copies for each in several], np.int64(1))
    return Batch(group, texts, copies, column([each.origins for each in several], np.uint64(0)))


def _by_group(documents: Documents) -> Iterator[tuple[str, Documents]]:
    if isinstance(documents.groups, str):
        yield documents.groups, documents
        return
    rows = defaultdict(list)
    for row, group in enumerate(documents.groups):
        rows[group].append(row)
    for group, members in rows.items():
        yield group, replace(documents, groups=group).take(np.array(members))
