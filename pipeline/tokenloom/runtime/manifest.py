"""The `manifest.json` that marks a folder as complete, and as ours."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from tokenloom.errors import UserError

Json = dict[str, Any]
"""A JSON or YAML object as it was read, with values of any type."""
Kind = Literal["tokenizer", "counts", "evaluation", "model", "shards", "probe"]

MANIFEST = "manifest.json"
FORMAT_VERSIONS: dict[Kind, int] = {
    "tokenizer": 1,
    "counts": 2,
    "evaluation": 1,
    "model": 1,
    "shards": 1,
    "probe": 1,
}
_LIBRARIES = ("tokenloom", "tokenizers", "transformers", "datasets", "pyarrow", "numba")


def files_in(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())


def write_manifest(folder: Path, kind: Kind, contents: Mapping[str, object]) -> Json:
    """Write the manifest. It lists the files that are there, so this comes last."""
    manifest = {
        "format": f"tokenloom-{kind}",
        "format_version": FORMAT_VERSIONS[kind],
        "libraries": {name: version(name) for name in _LIBRARIES},
        "files": [name for name in files_in(folder) if name != MANIFEST],
        **contents,
    }
    write_json(folder / MANIFEST, manifest)
    return manifest


def read_manifest(folder: Path, kind: Kind) -> Json:
    if not folder.exists():
        raise UserError(f"There is no {kind} folder {folder}. Check the path.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != f"tokenloom-{kind}":
        raise UserError(f"{folder} is not a complete {kind} folder written by tokenloom.")
    if manifest["format_version"] > FORMAT_VERSIONS[kind]:
        raise UserError(
            f"{folder} has format version {manifest['format_version']}. "
            "Upgrade tokenloom to read it."
        )
    return manifest


def is_ours(folder: Path) -> bool:
    """Whether tokenloom wrote this folder. A stranger's manifest may be huge, so only peek."""
    try:
        with (folder / MANIFEST).open("rb") as file:
            return b'"format": "tokenloom-' in file.read(100)
    except OSError:
        return False


def json_bytes(value: object) -> bytes:
    """A file's name may hold bytes that aren't UTF-8. Python's escape for one is JSON's too."""
    return json.dumps(value, ensure_ascii=False, indent=2).encode(errors="backslashreplace") + b"\n"


def write_json(path: Path, value: object) -> None:
    path.write_bytes(json_bytes(value))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
