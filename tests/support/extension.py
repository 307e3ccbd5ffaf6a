"""A copy of the project that a test adds to, as a contributor would, and runs as a user would."""

import os
import shutil
from pathlib import Path

import tokenloom
from support.runs import real_cli
from tokenloom.config.groups import CONF


class ProjectCopy:
    def __init__(self, root):
        self.root, self.package = root, root / "pipeline/tokenloom"
        shutil.copytree(CONF, root / "conf")
        shutil.copytree(
            Path(tokenloom.__file__).parent,
            self.package,
            ignore=shutil.ignore_patterns("*.nbc", "*.nbi"),
        )

    def add_file(self, name, text):
        file = self.root / name if name.startswith("conf/") else self.package / name
        assert not file.exists()
        file.write_text(text)

    def add_line(self, name, line, *, after):
        """Put one line into a table, below the one line that holds `after`."""
        lines = (self.package / name).read_text().splitlines()
        (at,) = [number for number, each in enumerate(lines) if after in each]
        lines.insert(at + 1, line)
        (self.package / name).write_text("\n".join(lines) + "\n")

    def run(self, *arguments):
        environment = os.environ | {"PYTHONPATH": str(self.package.parent)}
        return real_cli(*arguments, cwd=self.root, env=environment)
