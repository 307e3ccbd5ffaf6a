"""A file of the corpus, here or elsewhere, and what its name says about it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from tokenloom.runtime.redact import redact

COMPRESSIONS = {
    ".bz2": "bz2",
    ".gz": "gzip",
    ".gzip": "gzip",
    ".lz4": "lz4",
    ".lzma": "xz",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}
RECORD_FORMATS = {
    ".arrow": "arrow",
    ".csv": "csv",
    ".feather": "arrow",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".tsv": "tsv",
}
COLUMNAR_FORMATS = ("arrow", "parquet")
_SILENCE_SECONDS = 60


def is_web_address(url: str) -> bool:
    return url.startswith(("http://", "https://"))


class Storage:
    """An fsspec file system. It pickles as its URL, without its connections and cached listings."""

    def __init__(self, url: str) -> None:
        self.url = url

    def __reduce__(self) -> tuple[type["Storage"], tuple[str]]:
        return Storage, (self.url,)

    @cached_property
    def opened(self) -> tuple[Any, str]:
        """The file system, and the URL's path in it."""
        from fsspec.core import url_to_fs

        if not is_web_address(self.url):
            return url_to_fs(self.url)
        from aiohttp import ClientTimeout

        # By default a whole download has five minutes, and proxies are ignored.
        timeout = ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        return url_to_fs(self.url, client_kwargs={"timeout": timeout, "trust_env": True})

    @property
    def fs(self) -> Any:
        return self.opened[0]

    @property
    def remote(self) -> bool:
        origin = self.url.rpartition("::")[2]
        return "://" in origin and not origin.startswith("file://")


@dataclass(frozen=True)
class File:
    path: str = field(repr=False)
    name: str
    """For messages, so without credentials."""
    size: int | None
    version: str | None
    """Changes with the content: a time, an ETag or a commit."""
    storage: Storage | None = field(default=None, compare=False, repr=False)
    format: str = "text"
    named: bool = True
    """Whether the user named it, as opposed to a folder or a glob holding it."""

    @cached_property
    def basename(self) -> str:
        return redact(self.path).replace("\\", "/").rpartition("/")[2]

    @cached_property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.basename).suffix.lower())

    @cached_property
    def suffix(self) -> str:
        """The one before any compression's: `.jsonl` for `en.jsonl.zst`."""
        name = PurePosixPath(self.basename.lower())
        return (PurePosixPath(name.stem) if self.compression else name).suffix

    @property
    def stem(self) -> str:
        """The name up to its first dot, printable even if the file system's bytes aren't UTF-8."""
        return self.basename.lstrip(".").partition(".")[0].encode(errors="replace").decode()

    @property
    def remote(self) -> bool:
        return self.storage is not None and self.storage.remote

    def open(self, *, seekable: bool = False) -> BinaryIO:
        if self.storage is None:
            return Path(self.path).open("rb", buffering=0)
        fs = self.storage.fs
        if not seekable and self.storage.url.startswith(("hf://", "http://", "https://")):
            return fs.open(self.path, "rb", block_size=0)  # One request for the whole file.
        if self.format == "parquet" and self.remote:
            return fs.open(self.path, "rb", cache_type="none")  # Ahead lie unwanted columns.
        return fs.open(self.path, "rb")


@dataclass(frozen=True)
class Part:
    """A file, or a range of it: bytes of JSONL, or row groups of Parquet."""

    file: File
    size: int | None
    text_bytes: int | None
    span: range | None = None

    @property
    def name(self) -> str:
        if self.span is None:
            return self.file.name
        unit = "row groups" if self.file.format == "parquet" else "bytes"
        return f"{self.file.name} ({unit} {self.span.start}-{self.span.stop - 1})"
