"""The keys at the start of a GGUF.

The `gguf` package's reader makes two arrays for each string, which takes it 40 seconds for a
vocabulary of 256,000 tokens with its merges.
"""

import mmap
import struct
from pathlib import Path

from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.formats.converted import Damaged

_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9


def read_keys(path: Path) -> Json:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        _, version, _, count = _unpack(data, "IIQQ")
        if version not in (2, 3):
            raise ValueError("it is not of version 2 or 3 in little-endian order")
        return {_string(data): _value(data, _unpack(data, "I")[0]) for _ in range(count)}


def _value(data: mmap.mmap, kind: int) -> object:
    if kind == _STRING:
        return _string(data)
    if kind in _NUMBERS:
        return _unpack(data, _NUMBERS[kind])[0]
    if kind != _ARRAY:
        raise Damaged(f"a key has the unknown type {kind}")
    kind, count = _unpack(data, "IQ")
    if kind in _NUMBERS:
        return list(_unpack(data, f"{count}{_NUMBERS[kind]}"))
    return [_value(data, kind) for _ in range(count)]


def _string(data: mmap.mmap) -> str:
    return _take(data, int.from_bytes(_take(data, 8), "little")).decode()


def _unpack(data: mmap.mmap, layout: str) -> tuple[int, ...]:
    return struct.unpack(f"<{layout}", _take(data, struct.calcsize(f"<{layout}")))


def _take(data: mmap.mmap, size: int) -> bytes:
    if size > len(data) - data.tell():
        raise Damaged("it ends within its keys")
    return data.read(size)
