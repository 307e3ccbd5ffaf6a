"""A finished folder of shards: its documents, and whether its files are as they were written."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenloom.encode.formats.raw import END_TYPE
from tokenloom.encode.formats.table import SHARD_FORMATS, import_function
from tokenloom.encode.shards.writer import ENDS_FOLDER
from tokenloom.errors import UserError, first_line
from tokenloom.runtime.manifest import Json, file_sha256, read_manifest


@dataclass(frozen=True)
class ShardFolder:
    path: Path
    manifest: Json

    def damaged_files(self) -> list[str]:
        """Those that are missing, or whose checksum is not the manifest's."""
        return [
            name
            for shard in self.manifest["shards"]
            for name, checksum in shard["sha256"].items()
            if not (self.path / name).is_file() or file_sha256(self.path / name) != checksum
        ]

    def stray_files(self) -> list[str]:
        """Those that a trainer's pattern would take for shards, though the manifest lacks them."""
        own = {name for shard in self.manifest["shards"] for name in shard["sha256"]}
        suffix = SHARD_FORMATS[self.manifest["shard_format"]].suffix
        return sorted({file.name for file in self.path.glob(f"*{suffix}")} - own)

    def document(self, number: int, most: int) -> tuple[list[int], list[bool] | None, int]:
        """Its first `most` ids, their mask if there is one, and the number of all its ids.

        Documents are counted from 0 through the training shards, and on through validation's.
        """
        if number >= (total := self.manifest["documents"]):
            raise UserError(
                f"{self.path} has no document={number}. Its documents are 0 to {total - 1:,}."
            )
        ids, mask, length = list[int](), list[bool](), 0
        try:
            for shard in self.manifest["shards"]:
                if 0 <= number <= shard["documents"]:
                    ends = np.fromfile(self.path / ENDS_FOLDER / f"{shard['name']}.ends", END_TYPE)
                    if len(ends) != shard["documents"]:
                        raise ValueError(f"{shard['name']}.ends is cut short.")
                    start, stop = map(int, np.r_[0, ends, shard["tokens"]][number : number + 2])
                    if (shown := min(stop, start + most - len(ids))) > start:
                        its_ids, its_mask = self._read(shard["name"], start, shown)
                        masked = shown - start if self.manifest["masks"] else 0
                        if len(its_ids) < shown - start or len(its_mask) < masked:
                            raise ValueError(f"{shard['name']} is cut short.")
                        ids, mask = ids + its_ids.tolist(), mask + its_mask.astype(bool).tolist()
                    length += stop - start
                number -= shard["documents"]
        except (OSError, ValueError) as error:
            raise UserError(
                f"Can't read the shards in {self.path}: {first_line(error)}\n"
                "tokenloom check shards=… finds the files that are damaged."
            ) from error
        return ids, mask or None, length

    def _read(self, name: str, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        shard_format = SHARD_FORMATS[self.manifest["shard_format"]]
        dtype = np.dtype(self.manifest["dtype"]).newbyteorder("<")
        file, mask = self.path / f"{name}{shard_format.suffix}", np.empty(0)
        if shard_format.reader:
            return import_function(shard_format.reader)(file, start, stop)
        if self.manifest["masks"]:
            mask = np.memmap(self.path / f"{name}{shard_format.mask_suffix}", bool, "r")[start:stop]
        return np.memmap(file, dtype, "r", shard_format.header_bytes)[start:stop], mask


def open_shards(folder: str) -> ShardFolder:
    path = Path(folder).expanduser()
    return ShardFolder(path, read_manifest(path, "shards"))
