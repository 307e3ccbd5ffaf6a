"""Encoded documents on their way to the shards, in memory and in the files between two stages."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import buffers_of, take_rows
from tokenloom.runtime.manifest import Json

ROW = np.dtype([("length", "<i8"), ("key", "<u8"), ("validation", "?"), ("closes", "?")])
"""A document, or a piece of one that it `closes` or not. `key` is its place in a shuffle."""


@dataclass(frozen=True)
class Tokens:
    rows: np.ndarray
    ids: np.ndarray
    mask: np.ndarray
    """A flag for each id, or none at all in a corpus without conversations."""

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        fields = zip(*((each.rows, each.ids, each.mask) for each in several), strict=True)
        return cls(*map(np.concatenate, fields))

    @property
    def edges(self) -> np.ndarray:
        """Where each row's ids start, and where the last one's end."""
        return np.append(0, np.cumsum(self.rows["length"]))

    def take(self, rows: np.ndarray) -> Self:
        edges = self.edges
        ids, mask = (
            buffers_of(take_rows(by_row(values, edges), rows))[0].view(values.dtype)
            if len(values)
            else values
            for values in (self.ids, self.mask)
        )
        return type(self)(self.rows[rows], ids, mask)


def by_row(values: np.ndarray, edges: np.ndarray) -> pa.Array:
    """The bytes of each row's values, without a copy."""
    buffers = [None, pa.py_buffer(edges * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def write_tokens(file: BinaryIO, tokens: Tokens, about: Json) -> None:
    """Append a line of JSON, and then the arrays."""
    arrays = tokens.rows, tokens.ids, tokens.mask
    file.write(json.dumps([tokens.ids.dtype.str, list(map(len, arrays)), about]).encode() + b"\n")
    for array in arrays:
        file.write(array.view(np.uint8).data)


def read_tokens(path: Path) -> Iterator[tuple[Tokens, Json]]:
    with path.open("rb") as file:
        while line := file.readline():
            dtype, sizes, about = json.loads(line)
            types = ROW, np.dtype(dtype), np.dtype(bool)
            arrays = [
                np.frombuffer(file.read(size * kind.itemsize), kind, size)
                for size, kind in zip(sizes, types, strict=True)
            ]
            yield Tokens(*arrays), about
