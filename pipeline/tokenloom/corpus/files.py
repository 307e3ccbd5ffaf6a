"""A local or remote file of the corpus, and what its name says about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO

from tokenloom.corpus.formats.table import TEXT, CorpusFormat
from tokenloom.runtime.redact import redact

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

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
    def opened(self) -> tuple["AbstractFileSystem", str]:
        """The file system, and the URL's path in it."""
        from fsspec.core import url_to_fs

        if not is_web_address(self.url):
            return url_to_fs(self.url)
        from aiohttp import ClientTimeout

        # By default a whole download has five minutes, and proxies are ignored.
        timeout = ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        return url_to_fs(self.url, client_kwargs={"timeout": timeout, "trust_env": True})

    @property
    def fs(self) -> "AbstractFileSystem":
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
    format: CorpusFormat = TEXT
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
        """The ending, without that of a compression: `.jsonl` for `en.jsonl.zst`."""
        name = PurePosixPath(self.basename.lower())
        return (PurePosixPath(name.stem) if self.compression else name).suffix

    @property
    def stem(self) -> str:
        """The name up to its first dot, printable even if the file system's bytes aren't UTF-8."""
        return self.basename.lstrip(".").partition(".")[0].encode(errors="replace").decode()

    @property
    def remote(self) -> bool:
        return self.storage is not None and self.storage.remote

    def open(self, *, seekable: bool = False, read_ahead: bool = True) -> BinaryIO:
        if self.storage is None:
            return Path(self.path).open("rb", buffering=0)
        fs = self.storage.fs
        if not seekable and self.storage.url.startswith(("hf://", "http://", "https://")):
            return fs.open(self.path, "rb", block_size=0)  # One request for the whole file.
        if not read_ahead and self.remote:
            return fs.open(self.path, "rb", cache_type="none")
        return fs.open(self.path, "rb")


@dataclass(frozen=True)
class FilePart:
    """A file, or the range of it that its format's divider chose."""

    file: File
    size: int | None
    text_bytes: int | None
    span: range | None = None
    unit: str = "bytes"
    """What `span` counts."""
    records_before: Callable[[], int] = int
    """Counts the lines or rows before `span`, for the place in an error message."""

    @property
    def name(self) -> str:
        if self.span is None:
            return self.file.name
        return f"{self.file.name} ({self.unit} {self.span.start}-{self.span.stop - 1})"
