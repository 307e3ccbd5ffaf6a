"""The table of shard formats. A new format is one line here, and a file if it has an index.

A shard is first written as its ids end to end, which is already the main file of most formats.
`--help` reads this table, so it names the functions and imports each only when it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class ShardFormat:
    name: str
    suffix: str
    """Of the file that holds the ids."""
    usage: str
    """How to load the shards, with `{folder}`, `{first}`, `{dtype}` and `{width}` to fill in."""
    finisher: str | None = None
    """`module.function` in this folder, which completes a `RawShard`'s files."""
    reader: str | None = None
    """Likewise a function of `(file, start, stop)` that gives ids and mask, if they aren't raw."""
    header_bytes: int = 0
    mask_suffix: str = ".mask"
    """Of the file with a byte for each id, 1 where it is in the assistant mask."""
    has_masks: bool = False
    """Whether the format's own loader can use them."""
    most_ids: int = 2**31
    longest_row: int = 2**31 - 1
    """In tokens. A row is a document, or a packed sequence."""
    one_file: bool = False
    """Whether its loader wants a split in one file."""
    validation: str = "validation"


_FORMATS = (
    ShardFormat(
        "parquet",
        ".parquet",
        "datasets.load_dataset({folder!r})",
        finisher="parquet.write_parquet",
        reader="parquet.read_parquet",
        has_masks=True,
        longest_row=20_000_000,  # it is held in memory whole, by us and by whatever reads it
    ),
    ShardFormat(
        "megatron", ".bin", "IndexedDataset({first!r})", finisher="megatron.write_megatron_index"
    ),
    ShardFormat(
        "nanogpt",
        ".bin",
        "numpy.memmap('{first}.bin', 'uint16', 'r')",
        most_ids=2**16,
        longest_row=2**62,
        one_file=True,
        validation="val",
    ),
    ShardFormat(
        "llmc",
        ".bin",
        "--input_bin '{folder}/train-*.bin'",
        finisher="llmc.write_llmc_header",
        header_bytes=1024,
        longest_row=2**30,  # with the rest of its shard, it must fit the header's count
        validation="val",
    ),
    ShardFormat(
        "datatrove",
        ".ds",
        "DatatroveFolderDataset({folder!r}, seq_len, 'train-*.ds', token_size={width})",
        finisher="datatrove.write_datatrove_index",
        mask_suffix=".ds.loss",
        has_masks=True,
        longest_row=2**62,
    ),
    ShardFormat(
        "npy",
        ".npy",
        "numpy.memmap('{first}.npy', {dtype!r}, 'r')",
        finisher="olmo.write_olmo_index",
        has_masks=True,
        longest_row=2**62,
    ),
)
SHARD_FORMATS = {each.name: each for each in _FORMATS}


def import_function(name: str) -> Callable[..., Any]:
    module, function = name.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)
