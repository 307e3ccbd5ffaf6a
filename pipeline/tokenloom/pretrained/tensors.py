"""Read a model's safetensors with NumPy. Nothing is mapped, since mapped pages count as memory."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokenloom.errors import UserError
from tokenloom.tokenizer.files import Files

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
_PICKLED, _PICKLED_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"
# NumPy has no bfloat16, which is the upper half of a float32.
FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_INPUT = re.compile(
    r"(^|\.)(embed_tokens|wte|embed_in|word_embeddings|tok_embeddings|token_embedding|shared"
    r"|backbone\.embeddings?)\.weight$"
)
_OUTPUT = re.compile(r"(^|\.)(lm_head|embed_out)\.weight$|^output\.weight$")


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    dtype: str
    """As safetensors names it: F32, BF16, I64."""
    shape: tuple[int, ...]
    offset: int
    """Of its first byte in the file."""
    size: int
    """In bytes."""


def weight_files(files: Files) -> list[str]:
    """The names of the files that transformers would load. Only an index is downloaded."""
    if SINGLE in files.names():
        return [SINGLE]
    if (index := files.read_json(INDEX)) is None:
        if files.fetch(SINGLE):  # the Hub serves files, but failed to list them
            return [SINGLE]
        raise UserError(
            f"{files.name} has no {SINGLE}, and its other files can't be read here. "
            "Load the model with transformers and call save_pretrained, which writes one."
        )
    return _shards(files, INDEX, index, ".safetensors")


def pickled_files(files: Files) -> list[str]:
    """The `.bin` files of a model that has no safetensors. Empty for any other."""
    names = files.names()
    if names & {SINGLE, INDEX} or not names & {_PICKLED, _PICKLED_INDEX}:
        return []
    if _PICKLED in names:
        return [_PICKLED]
    return _shards(files, _PICKLED_INDEX, files.read_json(_PICKLED_INDEX), ".bin")


def _shards(files: Files, name: str, index: object, ending: str) -> list[str]:
    shards = index.get("weight_map") if isinstance(index, dict) else None
    names = list(shards.values()) if isinstance(shards, dict) else []
    beside = (isinstance(n, str) and Path(n).name == n and n.endswith(ending) for n in names)
    if not names or not all(beside):
        raise UserError(
            f"{name} of {files.name} must map each tensor to a {ending} file beside it. "
            "Download or save the model again."
        )
    return sorted(set(names))


def stored_tensors(files: Files) -> dict[str, StoredTensor]:
    """By stored name, in the order of their bytes. This downloads the weights of a Hub model."""
    tensors: dict[str, StoredTensor] = {}
    for name in weight_files(files):
        if not (path := files.fetch(name)):
            raise UserError(f"{files.name} lacks {name}, which its index names. Download it.")
        tensors |= read_header(path)[0]
    return tensors


def embeddings_of(files: Files) -> dict[str, StoredTensor]:
    """The input embedding, then the output head if one is stored. Empty if there is no first."""
    matrices = {name: each for name, each in stored_tensors(files).items() if len(each.shape) == 2}

    def longest(pattern: re.Pattern[str]) -> list[str]:
        return sorted(filter(pattern.search, matrices), key=lambda n: -matrices[n].shape[0])[:1]

    first = longest(_INPUT)
    return {name: matrices[name] for name in first and first + longest(_OUTPUT)}


def read_header(path: Path) -> tuple[dict[str, StoredTensor], dict[str, str] | None]:
    """One file's tensors, and its metadata."""
    try:
        with safe_open(path, "numpy") as checked:
            metadata = checked.metadata()
    except (SafetensorError, OSError) as error:
        raise UserError(
            f"{path} is cut short or is not a safetensors file ({error}). Download it again."
        ) from error
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        shape = tuple(entry["shape"])
        tensors[name] = StoredTensor(path, entry["dtype"], shape, start + begin, end - begin)
    return tensors, metadata


def read_rows(tensor: StoredTensor, ids: Iterable[int] | None = None) -> NDArray[np.float32]:
    """`tensor[ids]` as float32, or all of it. Only those rows are read."""
    return to_float32(read_stored_rows(tensor, ids), tensor.dtype)


def read_stored_rows(tensor: StoredTensor, ids: Iterable[int] | None = None) -> np.ndarray:
    """The same, bit for bit, with bfloat16 as uint16."""
    if tensor.dtype not in FLOATS:
        raise UserError(
            f"{tensor.path} holds rows of type {tensor.dtype}. Use the unquantized model."
        )
    count, *rest = tensor.shape
    wanted = np.arange(count) if ids is None else np.fromiter(ids, np.int64)
    if wanted.size and not 0 <= wanted.min() <= wanted.max() < count:
        raise IndexError(f"rows {wanted.min()} to {wanted.max()} of {count}")
    rows = np.empty((len(wanted), math.prod(rest)), FLOATS[tensor.dtype])
    starts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1).tolist()
    with tensor.path.open("rb") as file:
        for begin, end in zip(starts, [*starts[1:], len(wanted)], strict=False):
            file.seek(tensor.offset + int(wanted[begin]) * (tensor.size // count))
            if file.readinto(rows[begin:end].data) != rows[begin:end].nbytes:
                raise UserError(f"{tensor.path} changed while it was read. Run this again.")
    return rows.reshape(len(wanted), *rest)


def to_float32(values: np.ndarray, dtype: str) -> NDArray[np.float32]:
    if dtype == "BF16":
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    return values.astype(np.float32, copy=False)


def from_float32(values: np.ndarray, dtype: str) -> np.ndarray:
    """Rounded to the nearest value, and a tie to the even one, as torch does."""
    if dtype == "BF16":
        bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
        return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(FLOATS[dtype])
    return np.ascontiguousarray(values, FLOATS[dtype])
