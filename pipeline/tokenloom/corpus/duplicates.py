"""`corpus.dedup` within one shard: hash its documents or lines, and later leave some of them out.

Both readings number these *units* alike, wherever a long document was cut into pieces.
`counts/deduplicate.py` decides between them which are duplicates.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64, xxh3_64_intdigest

from tokenloom.corpus.batches import Documents, buffers_of
from tokenloom.corpus.faults import ReadTally
from tokenloom.errors import UserError

Unit = Literal["documents", "lines"]

RECORD = np.dtype([("hash", "<u8"), ("rank", "<u8"), ("number", "<i8")])
"""Of the units with one hash, that of lowest rank stays. No rank depends on the order of files."""
_NUMBERS_AT_ONCE = 1_000_000
_LINE_ENDS = b"\r\n"


@dataclass(frozen=True)
class Duplicates:
    """Those of a shard's units that are to be left out."""

    file: Path
    """Their numbers, as 64-bit integers in any order."""
    units: int

    def bits(self) -> np.ndarray:
        bits = np.zeros(self.units // 8 + 1, np.uint8)
        with self.file.open("rb") as file:
            while len(numbers := np.fromfile(file, "<i8", _NUMBERS_AT_ONCE)):
                np.bitwise_or.at(bits, numbers >> 3, (1 << (numbers & 7)).astype(np.uint8))
        return bits


@dataclass(frozen=True)
class _Stretch:
    """Some documents, cut into units. The first may be the rest of one that began earlier."""

    documents: Documents
    edges: np.ndarray
    first: int
    continues: bool

    @property
    def end(self) -> int:
        return self.first + len(self.edges) - 1


class UnitHasher:
    """Gives a record for each unit that isn't blank."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self.units = unit, 0

    def records(self, stream: Iterable[Documents]) -> Iterator[np.ndarray]:
        lines, last, hasher = self._unit == "lines", np.empty(0, RECORD), xxh3_64()
        filled, rank = False, 0
        for stretch in _stretches(stream, self._unit):
            data = buffers_of(stretch.documents.texts)[0].tobytes()
            texts = [data[start:end] for start, end in pairwise(stretch.edges.tolist())]
            texts = [text.rstrip(_LINE_ENDS) for text in texts] if lines else texts
            records = np.empty(len(texts), RECORD)
            records["hash"] = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
            goes_on = stretch.documents.kind == "continuation"
            records["rank"] = rank if goes_on else _ranks(stretch, data, self._unit)
            records["number"] = np.arange(stretch.first, stretch.end)
            wanted = np.array([not lines or bool(text.strip()) for text in texts])
            if stretch.continues:
                hasher.update(texts[0])
                records["hash"][0], wanted[0] = hasher.intdigest(), wanted[0] or filled
            elif filled:
                yield last
            if len(texts) > 1 or not stretch.continues:
                hasher = xxh3_64(texts[-1])
            # The last unit may go on in the next piece.
            last, filled, rank = records[-1:], wanted[-1], records["rank"][-1]
            self.units = stretch.end
            yield records[:-1][wanted[:-1]]
        if filled:
            yield last


def without_duplicates(
    stream: Iterable[Documents], unit: Unit, duplicates: Duplicates, tally: ReadTally, name: str
) -> Iterator[Documents]:
    """The stream that was hashed, less the duplicates and the documents that they leave blank."""
    bits, end, begun = duplicates.bits(), 0, False
    for stretch in _stretches(stream, unit):
        if (end := stretch.end) > duplicates.units:
            break
        numbers, documents = np.arange(stretch.first, end), stretch.documents
        gone = (bits[numbers >> 3] >> (numbers & 7) & 1).astype(bool)
        kept = _without(stretch, gone) if gone.any() else documents
        tally.documents -= len(documents) - len(kept)
        tally.duplicates += int(gone[int(stretch.continues) :].sum())
        tally.duplicate_bytes += documents.size() - kept.size()
        begun &= documents.kind == "continuation"
        if len(kept):
            is_first = kept.kind == "continuation" and not begun
            yield replace(kept, kind="texts") if is_first else kept
            begun = True
    if end != duplicates.units:
        raise UserError(
            f"corpus.dedup reads the corpus twice, and {name} had other text the second time. "
            "Save it to files that don't change, and run again."
        )


def _stretches(stream: Iterable[Documents], unit: Unit) -> Iterator[_Stretch]:
    end, unfinished = 0, False
    for documents in stream:
        data, edges = buffers_of(documents.texts)
        if unit == "lines":
            edges = np.union1d(edges, np.flatnonzero(data == ord("\n")) + 1)
        continues = unfinished and documents.kind == "continuation"
        stretch = _Stretch(documents, edges, end - continues, continues)
        end, unfinished = stretch.end, unit == "documents" or bool(data[-1] != ord("\n"))
        yield stretch


def _ranks(stretch: _Stretch, data: bytes, unit: Unit) -> np.ndarray:
    """Copies of a document differ only in their group, and those of a line in their document."""
    documents = stretch.documents
    groups = documents.groups
    names = [groups] * len(documents) if isinstance(groups, str) else groups
    seeds = {name: xxh3_64_intdigest(ascii(name).encode()) for name in set(names)}
    if unit == "documents":
        return np.array([seeds[name] for name in names], np.uint64)
    offsets = documents.offsets()
    spans = zip(names, pairwise(offsets.tolist()), strict=True)
    ranks = [xxh3_64_intdigest(data[start:end], seeds[name]) for name, (start, end) in spans]
    return np.repeat(np.array(ranks, np.uint64), np.diff(stretch.edges.searchsorted(offsets)))


def _without(stretch: _Stretch, gone: np.ndarray) -> Documents:
    data, offsets = buffers_of(stretch.documents.texts)
    sizes = np.diff(stretch.edges)
    ends = np.append(0, np.cumsum(sizes * ~gone))[stretch.edges.searchsorted(offsets)]
    texts = pa.LargeStringArray.from_buffers(
        len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data[np.repeat(~gone, sizes)])
    )
    blank = (np.diff(ends) == 0) | np.asarray(pc.ascii_is_space(texts))
    emptied = blank & (np.diff(ends) < np.diff(offsets))
    return replace(stretch.documents, texts=texts).take(np.flatnonzero(~emptied))
