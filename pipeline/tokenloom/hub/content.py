"""A file to send, and whether a repository has it already."""

import hashlib
import io
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from huggingface_hub import CommitOperationAdd
from huggingface_hub.hf_api import RepoFile


class Content:
    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        self.size = len(source) if isinstance(source, bytes) else source.stat().st_size

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    @cached_property
    def sha256(self) -> str:
        return self._digest("sha256", b"")

    def matches(self, remote: RepoFile | None) -> bool:
        if remote is None or remote.size != self.size:
            return False
        if remote.lfs:
            return remote.lfs.sha256 == self.sha256
        algorithm = "sha256" if len(remote.blob_id) == 64 else "sha1"
        return remote.blob_id == self._digest(algorithm, b"blob %d\0" % self.size)

    def addition(self, name: str) -> CommitOperationAdd:
        operation = CommitOperationAdd(name, self.source)
        operation.upload_info.sha256 = bytes.fromhex(self.sha256)  # saves reading weights again
        return operation

    def _digest(self, algorithm: str, prefix: bytes) -> str:
        digest = hashlib.new(algorithm, prefix)
        with self._open() as file:
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest()

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")
