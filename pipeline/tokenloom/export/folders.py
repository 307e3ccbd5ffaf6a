"""What the formats that are folders share: the file that marks one as ours."""

import json
from pathlib import Path

from tokenloom.runtime.manifest import files_in, write_json

_MARK, _VERSION = "export.json", 1


def mark_folder(folder: Path, name: str) -> None:
    """List its files, so this comes last."""
    stored = {"format": f"tokenloom-{name}", "format_version": _VERSION, "files": files_in(folder)}
    write_json(folder / _MARK, stored)


def is_marked(folder: Path, name: str) -> bool:
    """Whether it is an export of that format, with no file of someone else's."""
    try:
        stored = json.loads((folder / _MARK).read_bytes())
        ours = {*stored["files"], _MARK, ".DS_Store"}
        return stored["format"] == f"tokenloom-{name}" and ours.issuperset(files_in(folder))
    except (OSError, ValueError, LookupError, TypeError):
        return False
