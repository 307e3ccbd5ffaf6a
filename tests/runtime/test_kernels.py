import json
import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "STEP = 1\n",
    "parts.py": """
from sample.constants import STEP
from tokenloom.runtime.kernels import inline

@inline
def advance(value):
    return value + STEP
""",
    "__main__.py": """
import json, sys
import numpy as np
from tokenloom.runtime.kernels import kernel, prefetch, stored
from .parts import advance

built = []

@kernel
def first_advanced(values):
    prefetch(values, 1 << 40)
    return advance(values[0])

@stored
def table(version):
    built.append(version)
    return [version]

value = first_advanced(np.ones(1, sys.argv[1]))
compiled = bool(first_advanced.stats.cache_misses)
assert table(sys.argv[1]) == [sys.argv[1]]
print(json.dumps({"value": value, "compiled": compiled, "built": bool(built)}))
""",
}
COLD = {"value": 2, "compiled": True, "built": True}
WARM = {"value": 2, "compiled": False, "built": False}


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
    return folder


def start(package, dtype="int64"):
    home = str(package.parent / "home")
    return subprocess.Popen(
        [sys.executable, "-B", "-m", "sample", dtype],
        cwd=package.parent,
        env=os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""},
        stdout=subprocess.PIPE,
    )


def finish(process):
    return json.loads(process.communicate()[0])


def make_unwritable(folder):
    """Permissions don't stop root, but a file in the folder's place does."""
    folder.touch()


def test_processes_that_compile_at_once_each_leave_their_own_build(package):
    dtypes = ["int64", "float32", "int64"]
    assert [finish(run)["value"] for run in [start(package, d) for d in dtypes]] == [2, 2, 2]
    assert [finish(start(package, dtype)) for dtype in dtypes[:2]] == [WARM, WARM]


def test_an_edit_two_imports_away_is_noticed_and_the_old_builds_go(package):
    assert finish(start(package)) == COLD
    outdated = {*package.glob("__pycache__/*.nb?")}
    (package / "__pycache__" / f"table-{'0' * 20}.nbi").touch()  # as the first release named it
    (package / "constants.py").write_text("STEP = 5\n")
    assert finish(start(package)) == COLD | {"value": 6}
    builds = {*package.glob("__pycache__/*.nb?")}
    assert len(builds) == len(outdated) == 4 and builds.isdisjoint(outdated)


def test_a_read_only_package_uses_the_users_cache(package):
    make_unwritable(package / "__pycache__")
    assert [finish(start(package)) for _ in range(2)] == [COLD, WARM]


def test_kernels_work_where_nothing_is_writable(package):
    make_unwritable(package / "__pycache__")
    make_unwritable(package.parent / "home")
    assert finish(start(package)) == COLD
