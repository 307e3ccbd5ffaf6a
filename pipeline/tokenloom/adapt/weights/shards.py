"""Write a safetensors file again, with new tables and every other tensor's bytes as they were."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tokenloom.adapt.weights.layout import Layout
from tokenloom.adapt.weights.rows import new_blocks
from tokenloom.errors import UserError
from tokenloom.pretrained.tensors import StoredTensor, read_header

CHUNK_BYTES = 1 << 23


def resized(tensor: StoredTensor, axis: int | None, layout: Layout) -> tuple[list[int], int]:
    """Its new shape, and its new size in bytes."""
    shape = list(tensor.shape)
    if axis is None:
        return shape, tensor.size
    shape[axis] = layout.length(shape[axis])
    return shape, tensor.size // tensor.shape[axis] * shape[axis]


def shard_chunks(source: Path, axes: Mapping[str, int], layout: Layout) -> Iterator[Any]:
    """The new file's bytes. `axes` has the token axis of each stored tensor that has one."""
    tensors, metadata = read_header(source)
    if axes.keys().isdisjoint(tensors):
        yield from _copied(source, 0, source.stat().st_size)
        return
    header: dict[str, Any] = {"__metadata__": dict(sorted(metadata.items()))} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        shape, size = resized(tensor, axes.get(name), layout)
        header[name] = {"dtype": tensor.dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # the data stays aligned
    yield len(text).to_bytes(8, "little") + text
    for name, tensor in tensors.items():
        if name in axes:
            yield from new_blocks(tensor, axes[name], layout)
        else:
            yield from _copied(source, tensor.offset, tensor.size)


def _copied(source: Path, offset: int, size: int) -> Iterator[bytes]:
    with source.open("rb") as file:
        file.seek(offset)
        while size:
            if not (chunk := file.read(min(size, CHUNK_BYTES))):
                raise UserError(f"{source} changed while it was read. Run this again.")
            size -= len(chunk)
            yield chunk
