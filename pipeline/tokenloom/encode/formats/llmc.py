"""The header of llm.c's shards, which modded-nanogpt reads too."""

import struct

from tokenloom.encode.formats.raw import RawShard
from tokenloom.errors import UserError

# The magic number and the version, by width: those of its GPT-2 data, and of its Llama 3 data.
_KINDS = {2: (20240520, 1), 4: (20240801, 7)}


def write_llmc_header(shard: RawShard) -> None:
    if shard.tokens >= 2**31:
        raise UserError("A shard of format=llmc holds under 2³¹ tokens. Lower shard_size.")
    with shard.ids_file.open("r+b") as file:
        file.write(struct.pack("<3i", *_KINDS[shard.layout.dtype.itemsize], shard.tokens))
