"""Has a worker run cases with a checkout, and caches what a revision gave."""

import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from behaviour.cases import CASES, with_needs
from behaviour.checkouts import CACHE, Checkout
from behaviour.outputs import Recording

_RECORDING_CODE = ("checkouts", "hub", "interpreter", "outputs", "results", "steps", "worker")
_LIBRARIES = ("tokenloom", "tokenizers", "transformers", "datasets", "pyarrow", "numba", "torch")


def recordings(
    checkout: Checkout, names: Sequence[str], inputs: Path
) -> Iterator[tuple[str, Recording]]:
    """What each case gives. A revision runs only the cases that the cache lacks."""
    if not checkout.commit:
        return record(checkout, names, inputs)
    folder = CACHE / f"recordings-{checkout.commit}"
    folder.mkdir(exist_ok=True)
    files = {name: folder / f"{name}-{_key(name, inputs)}" for name in names}
    if not all(file.exists() for file in files.values()):
        with FileLock(f"{folder}.lock"):
            missing = [name for name, file in files.items() if not file.exists()]
            for name, recording in record(checkout, missing, inputs):
                (folder / "draft").write_bytes(pickle.dumps(recording))
                (folder / "draft").rename(files[name])
    return ((name, pickle.loads(file.read_bytes())) for name, file in files.items())


def record(
    checkout: Checkout, names: Sequence[str], inputs: Path
) -> Iterator[tuple[str, Recording]]:
    """Run these cases, and those whose outputs they read."""
    if not names:
        return
    running, began = with_needs(names), time.monotonic()
    print(f"Running {len(running)} cases with {checkout.label} …", file=sys.stderr)
    with (
        work_folder(inputs) as work,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "behaviour.worker", checkout.folder],
            cwd=work,
            env=checkout.environment(work),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as worker,
    ):
        assert worker.stdin and worker.stdout
        if not worker.stdout.readline():
            sys.exit(f"{checkout.label} can't be imported.")
        for name in running:
            worker.stdin.write(json.dumps([name, CASES[name]]).encode() + b"\n")
            if not (file := worker.stdout.readline().decode().strip()):
                sys.exit(f"The worker ended during {name}.")
            if name in names:
                yield name, pickle.loads(Path(file).read_bytes())
    print(f"That took {time.monotonic() - began:.0f} s.", file=sys.stderr)


@contextmanager
def work_folder(inputs: Path) -> Iterator[Path]:
    """A private folder for one run, with its own copy of the inputs."""
    with tempfile.TemporaryDirectory(prefix="compare-") as name:
        work = Path(name).resolve()
        shutil.copytree(inputs, work / "inputs", symlinks=True)
        (work / "tmp").mkdir()
        yield work


def _key(name: str, inputs: Path) -> str:
    """A digest of all that decides a recording, the checkout aside."""
    decisive = [CASES[each] for each in with_needs([name])], inputs.name, _setting()
    return hashlib.sha256(repr(decisive).encode()).hexdigest()[:16]


@cache
def _setting() -> str:
    code = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _RECORDING_CODE]
    versions = [sys.version, *map(version, _LIBRARIES)]
    return hashlib.sha256(repr((code, versions)).encode()).hexdigest()
