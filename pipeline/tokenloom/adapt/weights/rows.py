"""The rows of a new table, made a block at a time so that no table is ever held whole."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.weights.layout import NEW, PADDING, Layout
from tokenloom.pretrained.tensors import (
    FLOATS,
    StoredTensor,
    from_float32,
    read_header,
    read_stored_rows,
    to_float32,
)

BLOCK_VALUES = 1 << 19


def new_blocks(tensor: StoredTensor, axis: int, layout: Layout) -> Iterator[NDArray[Any]]:
    """The new tensor's bytes, in order."""
    if axis == 0:
        yield from _Table(tensor, axis, functools.partial(read_stored_rows, tensor), layout)
    else:  # its slices are scattered over the file; in practice it is a bias of shape [1, rows]
        whole = np.moveaxis(read_stored_rows(tensor), axis, 0)
        blocks = list(_Table(tensor, axis, whole.__getitem__, layout))
        yield np.ascontiguousarray(np.moveaxis(np.concatenate(blocks), 0, axis))


class _Table:
    def __init__(
        self, tensor: StoredTensor, axis: int, read: Callable[[Any], NDArray[Any]], layout: Layout
    ) -> None:
        self._dtype, self._read, self._layout = tensor.dtype, read, layout
        self._before = tensor.shape[axis]
        self._shape = tensor.shape[:axis] + tensor.shape[axis + 1 :]
        self._step = max(1, BLOCK_VALUES // math.prod(self._shape))
        self._real = np.arange(min(self._before, layout.tokens_before))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        all_sources = self._layout.sources(self._before)
        for start in range(0, len(all_sources), self._step):
            sources = all_sources[start : start + self._step]
            block = np.empty((len(sources), *self._shape), FLOATS[self._dtype])
            block[sources >= 0] = self._read(sources[sources >= 0])
            if (new := np.flatnonzero(sources == NEW)).size:
                block[new] = from_float32(self._means((start + new).tolist()), self._dtype)
            if PADDING in sources:
                block[sources == PADDING] = from_float32(self._padding, self._dtype)
            yield block

    def _floats(self, ids: Any) -> NDArray[np.float32]:
        return to_float32(self._read(ids), self._dtype)

    def _means(self, ids: list[int]) -> NDArray[np.float32]:
        pieces = self._layout.change.pieces
        groups = [[old for old in pieces.get(new, ()) if old < self._before] for new in ids]
        needed = sorted({old for group in groups for old in group})
        rows, place = self._floats(needed), {old: index for index, old in enumerate(needed)}
        means = [
            rows[[place[old] for old in group]].mean(axis=0) if group else self._mean
            for group in groups
        ]
        return np.stack(means)

    @functools.cached_property
    def _mean(self) -> NDArray[np.float32]:
        """Of the rows that had a token."""
        blocks = np.split(self._real, range(self._step, len(self._real), self._step))
        total = sum(self._floats(ids).sum(axis=0, dtype=np.float64) for ids in blocks)
        return np.asarray(total / len(self._real), np.float32)

    @functools.cached_property
    def _padding(self) -> NDArray[np.float32]:
        """The mean row scores the mean logit, so it never wins. Zeros would, in GPT-2."""
        is_bias = math.prod(self._shape) == 1
        return self._floats(self._real).min(axis=0) if is_bias else self._mean


def write_rows(folder: Path, tensor: TokenTensor, ids: Sequence[int], rows: NDArray[Any]) -> None:
    """Set the slices of `ids` in a folder that `write_model` wrote, rounded to the stored type."""
    stored = read_header(folder / tensor.file)[0][tensor.name]
    with np.errstate(over="ignore"):
        values = from_float32(rows, stored.dtype)
    if not (np.isfinite(rows).all() and np.isfinite(to_float32(values, stored.dtype)).all()):
        raise ValueError(f"the rows for {tensor.name} are not all finite as {stored.dtype}")
    mapped = np.memmap(stored.path, FLOATS[stored.dtype], "r+", stored.offset, stored.shape)
    by_token = np.moveaxis(mapped, tensor.axis, 0)
    by_token[list(ids)] = values.reshape(len(ids), *by_token.shape[1:])
    mapped.flush()
