"""Find the files in a folder, a glob or a URL, and choose those that are corpus."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from tokenloom.corpus.faults import read_errors
from tokenloom.corpus.files import File, Members, Storage, StoredFile, is_web_address
from tokenloom.corpus.formats.table import CORPUS_FORMATS, FORMAT_OF_ENDING, TEXT, CorpusFormat
from tokenloom.corpus.rate_limits import patiently
from tokenloom.errors import UserError, redact
from tokenloom.runtime.manifest import is_ours


def _suffixes(names: str) -> frozenset[str]:
    """These endings, but for any that a corpus format has."""
    return frozenset(f".{name}" for name in names.split()).difference(FORMAT_OF_ENDING)


ARCHIVE_ENDINGS = _suffixes("7z rar tar tgz zip")
BINARY_ENDINGS = ARCHIVE_ENDINGS | _suffixes(
    "avif bmp gif heic ico jpeg jpg png psd svg tif tiff webp "
    "avi flac m4a mkv mov mp3 mp4 ogg opus wav webm eot otf ttf woff woff2 "
    "doc docx epub ods odt pdf ppt pptx xls xlsx db sqlite mo "
    "a class dll dylib exe jar lib o pyc pyd so wasm whl "
    "bin ckpt gguf h5 npy npz onnx pickle pkl pt pth safetensors"
)
_CODE = _suffixes(
    "bash bat c cc cfg clj cmake cpp cs css cu cxx dart erl ex exs f90 go gradle h hpp hs ini "
    "ipynb java jl js jsx kt lean lua m mjs ml nim php pl proto ps1 py pyi pyx r rb rs scala scss "
    "sh sol sql svelte swift toml ts tsx vue yaml yml zig"
)
TEXT_ENDINGS = _CODE | _suffixes("htm html md rst tex text txt xml")
_GENERATED_FOLDERS = frozenset({"__MACOSX", "__pycache__", "node_modules", "site-packages"})
_ABOUT_A_DATASET = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog|sources|requirements|makefile"
    r"|(md5|sha\d+|check)sums?)([.-](md|txt|rst|cff|bib))?"
    r"|(dataset_infos?|dataset_dict|state|manifest|metadata|stats|croissant)\.json"
    r"|_success|_(common_)?metadata|cache-[0-9a-f]{16}.*\.arrow|.*\.(md5|sha\d+|crc|lock|log)",
    re.IGNORECASE,
)
_ABOUT_SHARDS = re.compile(r"(.*_stats|sizes|_?info|wids-meta)\.json|.*\.(idx|index)")
_HTML = re.compile(
    rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|meta|title)\b", re.IGNORECASE
)
_JSON_PER_CODE = 10
"""A source tree may hold this many bytes of .json and .csv for each of code, as in lock files."""

# What S3, GCS, Azure, the Hub, web servers, SFTP and archives each call a file's version.
_VERSION_KEYS = (
    "ETag",
    "etag",
    "generation",
    "blob_id",
    "CRC",
    "Last-Modified",
    "LastModified",
    "last_modified",
    "mtime",
)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _GENERATED_FOLDERS


def local_file(path: Path) -> File:
    # A name that isn't UTF-8 must still be printable.
    name = os.fsencode(path).decode(errors="replace")
    with read_errors(name):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{name} is a pipe or a device, not a file. Save its text to a file first.")
    version = str(status.st_mtime_ns)
    return File(str(path.absolute()), name, status.st_size, version, changed=status.st_ctime_ns)


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[File | None]:
    """Each file under `folder`, through links too, and None for each entry that is passed over."""
    with read_errors(str(folder)):
        real = folder.resolve()
        entries = [] if real in above else list(folder.iterdir())
    for entry in entries:
        if is_hidden(entry.name):
            yield None
        elif entry.is_dir():
            yield from [None] if is_ours(entry) else walk(entry, (*above, real))
        else:
            yield _found(entry)


def expand_glob(pattern: Path) -> Iterator[File | None]:
    # The folders that exist are meant literally, even with brackets in their names.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    rest = str(pattern.relative_to(root))
    written_by_us = cache(is_ours)
    for match in glob.iglob(rest, root_dir=root, recursive=True):  # noqa: PTH207
        path = root / match
        if any(is_hidden(name) and name not in rest for name in Path(match).parts[:-1]):
            continue
        if any(written_by_us(root / folder) for folder in Path(match).parents[:-1]):
            continue
        if not path.is_dir():
            yield _found(path)
        elif "**" not in rest:
            yield from [None] if is_hidden(path.name) or is_ours(path) else walk(path)


def remote_file(storage: Storage, info: Mapping[str, Any]) -> File:
    path = info["name"]
    inner, chained, outer = storage.url.partition("::")
    if is_web_address(storage.url):
        name = storage.url
    else:
        name = f"{inner.partition('://')[0]}://{path}{chained}{outer}"
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key) is not None), None)
    changed = int(info["created"] * 1e9) if "ino" in info else 0  # a file:// URL, and its ctime
    return File(path, redact(name), info.get("size"), version, storage, changed=changed)


def single_file(storage: Storage) -> File | None:
    """The file at a URL, or None if that is a folder or a glob."""
    with read_errors(redact(storage.url)):
        fs, path = storage.opened
        fs.invalidate_cache()
        if not is_web_address(storage.url) and (
            not path or (glob.has_magic(path) and not fs.isfile(path))
        ):
            return None
        info = patiently(partial(fs.info, path), redact(storage.url))
    if info["type"] != "file":
        return None
    return replace(remote_file(storage, info), media_type=info.get("mimetype"))


def is_web_page(file: File) -> bool:
    """Whether a web address answers with HTML. A server's word is not enough for a data file."""
    said = "html" in (file.media_type or "")
    is_data = file.compression or file.suffix in (".txt", ".tar", ".zip", *FORMAT_OF_ENDING)
    if not file.storage or not is_web_address(file.storage.url) or (is_data and not said):
        return False
    if said and not is_data:
        return True
    with StoredFile(file, lambda _: None) as stored:
        return bool(_HTML.match(stored.read(1000)))


def walk_url(storage: Storage) -> Iterator[File | None]:
    """Each file in a folder or glob, and None for each that is hidden."""
    with read_errors(redact(storage.url)):
        fs, path = storage.opened

        def find() -> dict[str, dict[str, Any]]:
            is_glob = glob.has_magic(path) and not fs.isdir(path)
            return fs.glob(path, detail=True) if is_glob else fs.find(path, detail=True)

        found = patiently(find, redact(storage.url))
    typed = path.split("/")
    for name, info in found.items():
        if info["type"] == "file":
            hidden = any(is_hidden(part) and part not in typed for part in name.split("/"))
            yield None if hidden else remote_file(storage, info)


def with_format(file: File, name: str | None) -> File:
    """The file with the format of this name, or else with that of its ending."""
    chosen = CORPUS_FORMATS[name] if name else _format_of(file)
    return replace(file, format=chosen)


def choose_corpus(found: list[File], format_name: str | None) -> list[File]:
    """The corpus among the files that a folder or a glob holds, each with its format."""
    files = [replace(file, named=False, format=_format_of(file)) for file in found]
    members = survey(files, format_name)
    return [chosen for file in files if (chosen := as_corpus(file, members))]


def survey(found: list[File], format_name: str | None) -> Members:
    """What kind of folder these files make."""
    files = [file for file in found if file.suffix not in BINARY_ENDINGS]
    contents = [file for file in files if not _ABOUT_A_DATASET.fullmatch(file.basename)]
    as_dataset = bool(format_name) or _is_dataset(contents)
    has_records = as_dataset and not (format_name and CORPUS_FORMATS[format_name].is_text)
    return Members(
        as_dataset, any(file.suffix in _CODE for file in files), has_records, format_name
    )


def as_corpus(file: File, folder: Members) -> File | None:
    """The file with the format that it has in such a folder, or None if it is no corpus there."""
    name = folder.format_name
    if file.suffix in BINARY_ENDINGS:
        return None
    if name and CORPUS_FORMATS[name].is_text:
        return None if file.format.is_columnar else with_format(file, name)
    if folder.as_dataset:
        beside = file.suffix in _CODE or _ABOUT_A_DATASET.fullmatch(file.basename)
        return None if beside else with_format(file, name)
    if file.format.is_text:
        return file
    return None if _is_surely_data(file) else replace(file, format=TEXT)


def only_archives(found: list[File]) -> bool:
    """Whether a folder has no corpus but tar files. Beside text, they may be backups."""
    names = (file.basename for file in found if file.suffix not in BINARY_ENDINGS)
    return any(file.suffix == ".tar" for file in found) and all(
        _ABOUT_A_DATASET.fullmatch(name) or _ABOUT_SHARDS.fullmatch(name) for name in names
    )


def _format_of(file: File) -> CorpusFormat:
    return FORMAT_OF_ENDING.get(file.suffix, TEXT)


def _found(path: Path) -> File | None:
    """The file, or None for a dangling link. Under a data file's name, that is an error."""
    is_data = any(suffix in FORMAT_OF_ENDING or suffix == ".txt" for suffix in path.suffixes)
    return local_file(path) if is_data or path.is_file() else None


def _is_dataset(files: list[File]) -> bool:
    """Whether the files of records outweigh the code."""
    records = [file for file in files if not file.format.is_text]
    code_bytes = sum(file.size or 0 for file in files if file.suffix in _CODE)
    weight = sum((f.size or 0) * (_JSON_PER_CODE if _is_surely_data(f) else 1) for f in records)
    return bool(records) and weight >= _JSON_PER_CODE * code_bytes


def _is_surely_data(file: File) -> bool:
    if file.format.in_source_trees:
        return file.compression is not None
    return not file.format.is_text
