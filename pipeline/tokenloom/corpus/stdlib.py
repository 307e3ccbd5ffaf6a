"""The default corpus: the source and help text of the running Python's standard library."""

import os
import sysconfig
from pathlib import Path

from tokenloom.corpus.files import File
from tokenloom.corpus.local import local_file
from tokenloom.errors import UserError

_LEFT_OUT = frozenset({"dist-packages", "idle_test", "site-packages", "test", "tests"})


def standard_library() -> list[File]:
    """Its modules, among them `pydoc_data`, which holds the prose that `help()` shows."""
    root = sysconfig.get_path("stdlib")
    files = []
    for folder, folders, names in os.walk(root):
        # The config folder and _sysconfigdata describe the machine that built this Python.
        folders[:] = [name for name in folders if name.isidentifier() and name not in _LEFT_OUT]
        files += [
            local_file(path)
            for name in names
            if name.endswith(".py") and not name.startswith(("_sysconfigdata", "sitecustomize"))
            if (path := Path(folder, name)).is_file()
        ]
    if not files:
        raise UserError(f"This Python keeps no source of its library in {root}. Set corpus.path.")
    return sorted(files, key=lambda file: file.path)
