"""Find the files on this machine that a path, a folder or a glob stands for."""

import glob
import os
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tokenloom.corpus.faults import reaching
from tokenloom.corpus.files import RECORD_FORMATS, File
from tokenloom.corpus.folders import is_hidden
from tokenloom.errors import UserError
from tokenloom.runtime.manifest import is_ours


def local_file(path: Path) -> File:
    # A name that isn't UTF-8 must still be printable.
    name = os.fsencode(path).decode(errors="replace")
    with reaching(name):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{name} is a pipe or a device, not a file. Save its text to a file first.")
    return File(str(path.absolute()), name, status.st_size, str(status.st_mtime_ns))


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[File | None]:
    """Each file under `folder`, through links too, and None for each entry that is passed over."""
    with reaching(str(folder)):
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


def _found(path: Path) -> File | None:
    """A dangling link is harmless in a source tree, but in a dataset it is missing text."""
    is_data = any(suffix in RECORD_FORMATS or suffix == ".txt" for suffix in path.suffixes)
    return local_file(path) if is_data or path.is_file() else None
