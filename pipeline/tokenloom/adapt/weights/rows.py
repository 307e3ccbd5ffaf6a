"""Rewrite the tables that have a row for each token, and copy every other tensor's bytes.

Rows are made a block at a time, so that no table is ever held whole.
"""

import functools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokenloom.adapt.change import Change, TokenTensor
from tokenloom.adapt.weights.model import AdaptableModel, named_ids, token_ids, unsupported
from tokenloom.errors import UserError
from tokenloom.pretrained.tensors import (
    FLOATS,
    StoredTensor,
    from_float32,
    read_header,
    read_rows,
    read_stored_rows,
    to_float32,
)

Ids = list[int] | np.ndarray
NEW, PADDING = -1, -2
CHUNK_BYTES = 1 << 23
BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class RowLayout:
    """How long the new tables are, and where each of their rows comes from."""

    change: Change
    tokens_before: int
    tokens: int
    rows: int
    tokenless: dict[int, int]
    """From old to new, the ids that a config names but no token has: an image's placeholder."""

    def length(self, before: int) -> int:
        """The new length of a table that had `before` rows."""
        return max(self.rows, before) if self.tokens >= self.tokens_before else self.rows

    def sources(self, before: int) -> NDArray[np.int64]:
        """For each row of that table the old row that it copies, or NEW, or PADDING."""
        sources = np.full(self.length(before), PADDING)
        if self.tokens >= self.tokens_before:
            spare = np.arange(self.tokens, before)
            sources[spare] = spare
        sources[list(self.change.pieces)] = NEW
        sources[list(self.change.kept)] = list(self.change.kept.values())
        for old, new in self.tokenless.items():
            if old < before and new < len(sources):
                sources[new] = old
        sources[sources >= before] = NEW  # a token that had no row
        return sources


def check_control_ids(model: AdaptableModel, change: Change) -> None:
    """Refuse a vocabulary that doesn't end in the control tokens of a model that needs that."""
    if (first := model.first_control_id) is None:
        return
    last = range(change.tokenizer.size - (model.tokens - first), change.tokenizer.size)
    if [change.kept.get(index) for index in last] != list(range(first, model.tokens)):
        raise unsupported(
            model.files.name,
            f"its last {len(last):,} ids are control tokens, and the new tokenizer must end in the "
            "same, in order",
        )


def lay_out_rows(model: AdaptableModel, change: Change, multiple: int | None) -> RowLayout:
    check_control_ids(model, change)
    ids = set(token_ids(change.tokenizer).values())
    if strays := ids ^ change.kept.keys() ^ change.pieces.keys():
        raise ValueError(f"id {min(strays)} must be a token, and either kept or new")
    tokens = max(ids) + 1
    grows = tokens >= model.tokens
    beyond = sorted(index for index in named_ids(model) if index >= model.tokens)
    with_row = [index for index in beyond if index < model.rows]
    if grows and all(index >= tokens for index in with_row):
        tokenless = {index: index for index in with_row}
    else:
        tokenless = {index: tokens + place for place, index in enumerate(with_row)}
    rows = max(tokens + len(with_row), model.rows if grows else 0)
    rows += -rows % (multiple or 1)
    without_row = beyond[len(with_row) :]
    shift = max(0, rows - min(without_row, default=rows))
    tokenless |= {index: index + shift for index in without_row}
    return RowLayout(change, model.tokens, tokens, rows, tokenless)


def resized_shape(
    tensor: StoredTensor, axis: int | None, layout: RowLayout
) -> tuple[list[int], int]:
    """A tensor's new shape, and its new size in bytes."""
    shape = list(tensor.shape)
    if axis is None:
        return shape, tensor.size
    shape[axis] = layout.length(shape[axis])
    return shape, tensor.size // tensor.shape[axis] * shape[axis]


def shard_chunks(
    source: Path, axes: Mapping[str, int], layout: RowLayout
) -> Iterator[bytes | memoryview]:
    """The bytes of a rewritten file. `axes` has the token axis of each tensor that has one."""
    tensors, metadata = read_header(source)
    if axes.keys().isdisjoint(tensors):
        yield from _copied(source, 0, source.stat().st_size)
        return
    header: dict[str, object] = {"__metadata__": dict(sorted(metadata.items()))} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        shape, size = resized_shape(tensor, axes.get(name), layout)
        header[name] = {"dtype": tensor.dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # the data stays aligned
    yield len(text).to_bytes(8, "little") + text
    for name, tensor in tensors.items():
        if name in axes:
            yield from (block.data for block in _new_blocks(tensor, axes[name], layout))
        else:
            yield from _copied(source, tensor.offset, tensor.size)


def read_token_rows(folder: Path, tensor: TokenTensor, ids: Sequence[int]) -> NDArray[np.float32]:
    """The rows of `ids` in a tensor whose first axis they run along."""
    return read_rows(read_header(folder / tensor.file)[0][tensor.name], ids)


def write_rows(folder: Path, tensor: TokenTensor, ids: Sequence[int], rows: np.ndarray) -> None:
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


def _new_blocks(tensor: StoredTensor, axis: int, layout: RowLayout) -> Iterator[np.ndarray]:
    """The new tensor's bytes, in order."""
    if axis == 0:
        yield from _NewTable(tensor, axis, functools.partial(read_stored_rows, tensor), layout)
    else:  # its slices are scattered over the file; in practice it is a bias of shape [1, rows]
        whole = np.moveaxis(read_stored_rows(tensor), axis, 0)
        blocks = list(_NewTable(tensor, axis, whole.__getitem__, layout))
        yield np.ascontiguousarray(np.moveaxis(np.concatenate(blocks), 0, axis))


def _copied(source: Path, offset: int, size: int) -> Iterator[bytes]:
    with source.open("rb") as file:
        file.seek(offset)
        while size:
            if not (chunk := file.read(min(size, CHUNK_BYTES))):
                raise UserError(f"{source} changed while it was read. Run this again.")
            size -= len(chunk)
            yield chunk


class _NewTable:
    def __init__(
        self, tensor: StoredTensor, axis: int, read: Callable[[Ids], np.ndarray], layout: RowLayout
    ) -> None:
        self._dtype, self._read, self._layout = tensor.dtype, read, layout
        self._before = tensor.shape[axis]
        self._shape = tensor.shape[:axis] + tensor.shape[axis + 1 :]
        self._step = max(1, BLOCK_VALUES // math.prod(self._shape))
        self._real = np.arange(min(self._before, layout.tokens_before))

    def __iter__(self) -> Iterator[np.ndarray]:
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

    def _floats(self, ids: Ids) -> NDArray[np.float32]:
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
        """The mean of the rows that had a token."""
        blocks = np.split(self._real, range(self._step, len(self._real), self._step))
        total = sum(self._floats(ids).sum(axis=0, dtype=np.float64) for ids in blocks)
        return np.asarray(total / len(self._real), np.float32)

    @functools.cached_property
    def _padding(self) -> NDArray[np.float32]:
        """A row that never wins: the mean row, or the lowest bias. Zeros would, in GPT-2."""
        is_bias = math.prod(self._shape) == 1
        return self._floats(self._real).min(axis=0) if is_bias else self._mean
