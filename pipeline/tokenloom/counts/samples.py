"""A group's two samples: the documents of lowest content hash, up to a cap.

Those whose hash lies in the lowest `holdout` of the range may be held out; the others are running
text. A sample of a union is the sample of the union of the samples, so samples add up exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.corpus.batches import buffers_of, lengths_of

HELD_OUT_BYTES = 1_000_000
RUNNING_TEXT_BYTES = 16_000_000
_PIECE_BYTES, _HASHES = 8_000_000, 2**64

SAMPLE_SCHEMA = pa.schema(
    [("hash", pa.uint64()), ("copies", pa.int64()), ("text", pa.large_string())]
)


@dataclass(frozen=True)
class Sampling:
    """The sizes of a group's samples: a share to hold out, and a cap on running text."""

    holdout: float
    running_text_bytes: int

    @property
    def boundary(self) -> np.uint64:
        """The lowest hash that is not held out."""
        return np.uint64(int(self.holdout * 2**64))


def hashes_of(values: pa.Array) -> np.ndarray:
    """Hash each document. Stored samples rest on this hash, so it can never change."""
    data, offsets = buffers_of(values)
    view = data.data
    hashes = (xxh3_64_intdigest(view[a:b]) for a, b in pairwise(offsets.tolist()))
    return np.fromiter(hashes, np.uint64, len(values))


class Sampler:
    """Keeps both samples of the documents that it is given."""

    def __init__(self, sampling: Sampling) -> None:
        self._boundary = sampling.boundary
        self._samples = (_Lowest(HELD_OUT_BYTES), _Lowest(sampling.running_text_bytes))

    @property
    def nbytes(self) -> int:
        return sum(sample.nbytes for sample in self._samples)

    def add_texts(self, texts: pa.Array, copies: np.ndarray | None = None) -> None:
        copies = np.ones(len(texts), np.int64) if copies is None else copies
        self.add(pa.table([hashes_of(texts), copies, texts], schema=SAMPLE_SCHEMA))

    def add(self, documents: pa.Table) -> None:
        hashes = documents["hash"].to_numpy()
        held_out = hashes < self._boundary
        for sample, belongs in zip(self._samples, (held_out, ~held_out), strict=True):
            sample.add(documents.take(np.flatnonzero(belongs & (hashes <= sample.cutoff))))

    def table(self) -> pa.Table:
        """Both samples, in order of hash."""
        return pa.concat_tables(sample.table() for sample in self._samples).combine_chunks()


def sum_samples(
    readers: Sequence[Callable[[range | None], pa.Table]], sampling: Sampling, group_bytes: int
) -> Iterator[pa.Table]:
    """The sum of samples, in pieces that need little memory. A reader takes a range of hashes."""

    def summed(hashes: range | None, cap: int) -> pa.Table:
        sampler = Sampler(replace(sampling, running_text_bytes=cap))
        for read in readers:
            sampler.add(read(hashes))
        return sampler.table()

    lacking, start = sampling.running_text_bytes, int(sampling.boundary)
    if min(lacking, group_bytes) <= RUNNING_TEXT_BYTES:
        yield summed(None, lacking)
        return
    yield summed(range(start), lacking)
    # Hashes are even, so a range's width tells its bytes, unless documents have many copies.
    width = _HASHES * _PIECE_BYTES // group_bytes + 1
    while lacking > 0 and start < _HASHES:
        yield (piece := summed(range(start, start + width), lacking))
        size = int(lengths_of(piece["text"]).sum())
        lacking, start = lacking - size, start + width
        width *= 2 if size < _PIECE_BYTES // 4 else 1


class _Lowest:
    """The first documents by hash, up to and with the one that reaches the cap."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._tables = [SAMPLE_SCHEMA.empty_table()]
        self.cutoff = np.uint64(2**64 - 1)
        self.nbytes = self._pruned_bytes = 0

    def add(self, documents: pa.Table) -> None:
        if len(documents):
            self._tables.append(documents)
            self.nbytes += documents.nbytes
        if self.nbytes > self._pruned_bytes + self._cap:
            self.table()

    def table(self) -> pa.Table:
        documents = pa.concat_tables(self._tables)
        hashes, first, which = np.unique(
            documents["hash"].to_numpy(), return_index=True, return_inverse=True
        )
        copies = np.zeros(len(hashes), np.int64)
        np.add.at(copies, which, documents["copies"].to_numpy())
        filled = np.cumsum(lengths_of(documents["text"])[first])
        kept = int(np.searchsorted(filled, self._cap)) + 1
        if kept <= len(hashes):
            self.cutoff = hashes[kept - 1]
        columns = [hashes[:kept], copies[:kept], documents["text"].take(first[:kept])]
        self._tables = [pa.table(columns, schema=SAMPLE_SCHEMA)]
        self.nbytes = self._pruned_bytes = self._tables[0].nbytes
        return self._tables[0]
