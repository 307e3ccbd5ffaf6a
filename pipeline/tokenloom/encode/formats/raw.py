"""A shard as it is first written: its ids, its mask and its documents' ends, each end to end."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenloom.encode.formats.table import ShardFormat

END_TYPE = np.dtype("<i8")


@dataclass(frozen=True)
class Layout:
    """What all the shards of a folder share."""

    format: ShardFormat
    dtype: np.dtype
    shard_tokens: int | None
    """None for one shard a split."""
    sequence_length: int | None
    masked: bool
    tokenizer: str


@dataclass(frozen=True)
class RawShard:
    folder: Path
    """Holds this shard's files alone."""
    layout: Layout

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.folder.name}{suffix}"

    @property
    def ids_file(self) -> Path:
        shard_format = self.layout.format
        return self.file(".raw" if shard_format.reader else shard_format.suffix)

    @property
    def mask_file(self) -> Path:
        return self.file(self.layout.format.mask_suffix)

    @property
    def ends_file(self) -> Path:
        return self.file(".ends")

    @property
    def tokens(self) -> int:
        size = self.ids_file.stat().st_size - self.layout.format.header_bytes
        return size // self.layout.dtype.itemsize

    def document_ends(self) -> np.ndarray:
        """In tokens. The last is the shard's end, even where a document goes on in the next."""
        return np.union1d(np.fromfile(self.ends_file, END_TYPE), [self.tokens])

    def row_ends(self) -> np.ndarray:
        """Those of the documents, or of the packed sequences."""
        if not (length := self.layout.sequence_length):
            return self.document_ends()
        return np.append(np.arange(length, self.tokens, length), self.tokens)
