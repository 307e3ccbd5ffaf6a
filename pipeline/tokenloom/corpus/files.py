"""A local or remote file of the corpus, and its bytes: decompressed, and recoded as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from tokenloom.corpus.batches import BLOCK_BYTES
from tokenloom.corpus.faults import BrokenInput, read_errors, redacted_reason, wrong_encoding
from tokenloom.corpus.formats.table import TEXT, CorpusFormat
from tokenloom.corpus.rate_limits import patiently
from tokenloom.errors import redact

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from fsspec import AbstractFileSystem

COMPRESSIONS = {
    ".bz2": "bz2",
    ".gz": "gzip",
    ".gzip": "gzip",
    ".lz4": "lz4",
    ".lzma": "xz",
    ".tbz2": "bz2",
    ".tgz": "gzip",
    ".txz": "xz",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}
_SILENCE_SECONDS = 60

OnRead = Callable[[int], None]
"""Called with the number of stored bytes after each read."""

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    "bz2": bz2.open,
    "gzip": gzip.open,
    "xz": lzma.open,
    # Unlike those of the zstandard package, Arrow's streams notice an end in mid-frame.
    "lz4": partial(pa.CompressedInputStream, compression="lz4"),
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
}

# Bytes that don't fit their encoding come out as 0xFF, which the readers then find by line.
_KEEP_INVALID = "tokenloom.keep_invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", getattr(error, "end")))  # noqa: B009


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
        # Sizes and ranges are those of the file only if the server doesn't compress it.
        client = {"timeout": timeout, "trust_env": True, "headers": {"Accept-Encoding": "identity"}}
        return url_to_fs(self.url, client_kwargs=client)

    @property
    def fs(self) -> "AbstractFileSystem":
        return self.opened[0]

    @property
    def remote(self) -> bool:
        origin = self.url.rpartition("::")[2]
        return "://" in origin and not origin.startswith("file://")


@dataclass(frozen=True)
class Members:
    """What the first files of an archive show about the rest."""

    as_dataset: bool
    has_code: bool
    has_records: bool
    format_name: str | None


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
    changed: int = field(default=0, compare=False)
    """When a local file last changed, in nanoseconds. Unlike its `mtime`, no tool sets it back."""
    media_type: str | None = field(default=None, compare=False)
    """What a web server calls it."""
    members: Members | None = None
    """For an archive, how its files are to be read."""
    opener: Callable[[], BinaryIO] | None = field(default=None, compare=False, repr=False)
    """For a file inside an archive. It works until the next file is asked for."""

    @cached_property
    def basename(self) -> str:
        return redact(self.path).replace("\\", "/").rpartition("/")[2]

    @property
    def shown_basename(self) -> str:
        return self.basename.encode(errors="replace").decode()

    @cached_property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.basename).suffix.lower())

    @cached_property
    def suffix(self) -> str:
        """The ending, without that of a compression: `.jsonl` for `en.jsonl.zst`."""
        name = PurePosixPath(self.basename.lower())
        if name.suffix in (".tbz2", ".tgz", ".txz"):
            return ".tar"
        return (PurePosixPath(name.stem) if self.compression else name).suffix

    @property
    def stem(self) -> str:
        """The name up to its first dot, printable even if the file system's bytes aren't UTF-8."""
        return self.basename.lstrip(".").partition(".")[0].encode(errors="replace").decode()

    @property
    def remote(self) -> bool:
        return self.storage is not None and self.storage.remote

    def open(self, *, seekable: bool = False, read_ahead: bool = True) -> BinaryIO:
        if self.opener:
            return self.opener()
        if self.storage is None:
            return Path(self.path).open("rb", buffering=0)
        fs = self.storage.fs
        if not seekable and self.storage.url.startswith(("hf://", "http://", "https://")):
            return fs.open(self.path, "rb", block_size=0)  # One request for the whole file.
        if is_web_address(self.storage.url) and self.size is None:  # so no ranges either
            return spooled(self)
        known = {"size": self.size} if self.storage.url.startswith(("hf://", "http")) else {}
        if not read_ahead and self.remote:
            return fs.open(self.path, "rb", cache_type="none", **known)
        return fs.open(self.path, "rb", **known)


def spooled(file: File) -> BinaryIO:
    """A temporary copy of a file that can only be read in order, for a reader that seeks."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with file.open() as stream:
        shutil.copyfileobj(stream, copy, BLOCK_BYTES)
    copy.seek(0)
    return copy


@dataclass(frozen=True)
class FileSlice:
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


class StoredFile(io.RawIOBase):
    """An open file that reports progress, and turns faults of disk or network into messages."""

    def __init__(
        self, file: File, on_read: OnRead, *, seekable: bool = False, read_ahead: bool = True
    ) -> None:
        self._file = file
        self._on_read = on_read
        self._position = 0
        with read_errors(file.name):
            opening = partial(file.open, seekable=seekable, read_ahead=read_ahead)
            self._raw = patiently(opening, file.name)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        """Read `size` bytes, fewer only at the end, however a network delivers them."""
        with read_errors(self._file.name):
            block = patiently(partial(self._raw.read, size), self._file.name)
            while 0 < len(block) < size and (more := self._raw.read(size - len(block))):
                block += more
            self._position += len(block)
            if len(block) < size and self._position < (self._file.size or 0):
                raise (
                    ConnectionError if self._file.remote else OSError("it shrank while being read")
                )
        self._on_read(len(block))
        return block

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with read_errors(self._file.name):
            self._position = self._raw.seek(offset, whence)
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        # All that is wanted has been read, so a connection that fails now is no loss.
        with suppress(Exception):
            self._raw.close()
        super().close()


@contextmanager
def utf8_blocks(file: File, encoding: str, on_read: OnRead) -> Iterator[Iterator[bytes]]:
    """The file's text without its byte order mark. What was invalid is still invalid."""
    with StoredFile(file, on_read) as stored:
        blocks = _decompressed(stored, file) if file.compression else read_blocks(stored)
        yield _without_mark(blocks if encoding == "utf-8" else _recoded(blocks, encoding))


def read_blocks(stream: io.RawIOBase | io.BufferedReader) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def first_invalid(text: str) -> int | None:
    """Where a byte that isn't UTF-8 stands, in text that was decoded with `surrogateescape`."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def as_stream(blocks: Iterable[bytes]) -> io.BufferedReader:
    """Wrap blocks as a file, which finds lines at the speed of C."""
    return io.BufferedReader(_BlockReader(iter(blocks)), BLOCK_BYTES)


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(target), len(rest))
        target[:size], self._rest = rest[:size], rest[size:]
        return size


def _decompressed(stored: StoredFile, file: File) -> Iterator[bytes]:
    try:
        if file.size == 0:
            raise EOFError("it is empty")
        source: io.RawIOBase | io.BufferedReader = stored
        if file.compression == "gzip" and file.remote and file.size is None:
            # A server that declares it as Content-Encoding has the client decompress it.
            source = as_stream(read_blocks(stored))
            if not source.peek().startswith(b"\x1f\x8b"):
                yield from read_blocks(source)
                return
        with _DECOMPRESSORS[str(file.compression)](source) as stream:
            yield from read_blocks(stream)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        # gzip would quote the file's first bytes.
        detail = redacted_reason(error).partition(" (b")[0]
        cause = f"the {file.compression} archive is cut off or damaged ({detail})"
        raise BrokenInput(cause, "Fetch or compress it again") from None


def _recoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding, _KEEP_INVALID):
            yield text.encode(errors="surrogateescape")
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def _without_mark(blocks: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    for block in blocks:
        head += block
        if len(head) >= len(codecs.BOM_UTF8):
            break
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from blocks
