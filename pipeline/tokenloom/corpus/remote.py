"""Find the files that an fsspec URL stands for."""

import glob
from collections.abc import Iterator
from typing import Any

from tokenloom.corpus.faults import reaching
from tokenloom.corpus.files import File, Storage, is_web_address
from tokenloom.corpus.folders import is_hidden
from tokenloom.runtime.redact import redact

# What S3, GCS, Azure, the Hub, web servers, SFTP and archives each call it.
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


def remote_file(storage: Storage, info: dict[str, Any]) -> File:
    path = info["name"]
    inner, chained, outer = storage.url.partition("::")
    if is_web_address(storage.url):
        name = storage.url
    else:
        name = f"{inner.partition('://')[0]}://{path}{chained}{outer}"
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key) is not None), None)
    return File(path, redact(name), info.get("size"), version, storage)


def single_file(storage: Storage) -> File | None:
    """None if the URL is a folder or a glob."""
    with reaching(redact(storage.url)):
        fs, path = storage.opened
        fs.invalidate_cache()
        if not is_web_address(storage.url) and (
            not path or (glob.has_magic(path) and not fs.isfile(path))
        ):
            return None
        info = fs.info(path)
    return remote_file(storage, info) if info["type"] == "file" else None


def walk_url(storage: Storage) -> Iterator[File | None]:
    """Each file in a folder or glob, and None for each that is hidden."""
    with reaching(redact(storage.url)):
        fs, path = storage.opened
        if glob.has_magic(path) and not fs.isdir(path):
            found = fs.glob(path, detail=True)
        else:
            found = fs.find(path, detail=True)
    typed = path.split("/")
    for name, info in found.items():
        if info["type"] == "file":
            hidden = any(is_hidden(part) and part not in typed for part in name.split("/"))
            yield None if hidden else remote_file(storage, info)
