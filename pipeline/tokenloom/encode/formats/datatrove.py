"""The index and the metadata that datatrove and nanotron read beside a `.ds` file."""

from tokenloom.encode.formats.raw import RawShard


def write_datatrove_index(shard: RawShard) -> None:
    shard.file(".ds.index").write_bytes(shard.document_ends().astype("<u8").data)
    layout = shard.layout
    lines = f"{layout.tokenizer}|{layout.dtype.itemsize}\n{shard.tokens}\n{shard.tokens:,} T"
    shard.file(".ds.metadata").write_bytes(lines.encode())
