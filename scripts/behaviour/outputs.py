"""Turns the files that a case wrote into text that can be compared."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

Recording = dict[str, str]
"""Text by part: the status, stdout and stderr of each step, and each file."""

_MOST_ROWS = 5000
_RANDOM_NAMES = {
    r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_[0-9a-f]{4}": "<new>",
    r"scratch-[0-9a-f]{8}": "scratch-<random>",
    r"<work>/tmp/tmp\w{8}": "<temporary>",
}


def read_files(folder: Path) -> Recording:
    recording = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_file():
            recording[f"file {name}"] = _content(path)
        elif path.is_dir() and not any(path.iterdir()):
            recording[f"folder {name}"] = "empty"
    return recording


def _content(path: Path) -> str:
    """Text as it is, Parquet as its rows, and anything else as its digest."""
    data = path.read_bytes()
    if path.suffix == ".parquet" and data.startswith(b"PAR1"):
        return _rows(path)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"{len(data):,} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}"


def _rows(path: Path) -> str:
    """The schema, the first rows and a digest of all. A table of counts has no fixed order."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False) as file:
        table = file.read(use_threads=False)  # this process forks, so it starts no threads
    rows = [repr(row) for row in table.to_pylist()]
    if path.parent.name == "table":
        rows.sort()
    digest = hashlib.sha256("\n".join(rows).encode()).hexdigest()
    return "\n".join([str(table.schema), *rows[:_MOST_ROWS], f"{len(rows):,} rows, {digest}"])


def without_places(recording: Recording, places: Mapping[str, str]) -> Recording:
    """Replace the paths and random names that differ from run to run."""

    def masked(text: str) -> str:
        for place, name in places.items():
            text = text.replace(place, name)
        for pattern, name in _RANDOM_NAMES.items():
            text = re.sub(pattern, name, text) if len(text) < 1_000_000 else text
        return text

    return {masked(part): masked(text) for part, text in recording.items()}
