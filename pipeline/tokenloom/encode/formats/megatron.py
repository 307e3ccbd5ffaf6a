"""The `.idx` of Megatron's `IndexedDataset`. Each row is one sequence and one document."""

import struct

import numpy as np

from tokenloom.encode.formats.raw import RawShard

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {2: 8, 4: 4}  # by width: uint16 and int32


def write_megatron_index(shard: RawShard) -> None:
    ends, width = shard.row_ends(), shard.layout.dtype.itemsize
    lengths = np.diff(ends, prepend=0)
    header = struct.pack("<QBQQ", _VERSION, _TYPE_CODES[width], len(ends), len(ends) + 1)
    with shard.file(".idx").open("wb") as file:
        file.write(_MAGIC + header)
        file.write(lengths.astype("<i4").data)
        file.write(((ends - lengths) * width).astype("<i8").data)
        file.write(np.arange(len(ends) + 1, dtype="<i8").data)
