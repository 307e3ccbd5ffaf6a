"""The code to run: a folder as it is, or a git revision unpacked into the cache."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(tempfile.gettempdir(), f"tokenloom-compare-{os.getuid()}").resolve()


@dataclass(frozen=True)
class Checkout:
    folder: Path
    commit: str | None = None
    """None for a folder, which may change and so is never cached."""

    @property
    def label(self) -> str:
        return self.commit[:7] if self.commit else str(self.folder)

    def environment(self, work: Path) -> dict[str, str]:
        """For a process that runs this checkout, free of the caller's terminal and Hub login."""
        kept = ("PATH", "HOME", "LD_LIBRARY_PATH", "NUMBA_CACHE_DIR")
        return {name: os.environ[name] for name in kept if name in os.environ} | {
            "PYTHONPATH": os.pathsep.join([str(self.folder / "pipeline"), str(ROOT / "scripts")]),
            "PYTHONUTF8": "1",
            "COLUMNS": "160",  # so that the digits of a time never move a line break
            "TMPDIR": str(work / "tmp"),
            "HF_HOME": str(work / "hub-cache"),
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_WAIT_POLICY": "passive",
            "OPENBLAS_NUM_THREADS": "1",
        }


def find_checkout(name: str) -> Checkout:
    if Path(name, "pipeline/tokenloom").is_dir():
        return Checkout(Path(name).resolve())
    git = ["git", "-C", str(ROOT)]
    asked = [*git, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"]
    commit = subprocess.run(asked, capture_output=True, text=True).stdout.strip()
    if not commit:
        sys.exit(f"{name} is neither a git revision nor a folder that holds pipeline/tokenloom.")

    def unpack(folder: Path) -> None:
        archive = subprocess.check_output([*git, "archive", commit, "pipeline", "conf"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)

    return Checkout(built_once(CACHE / f"checkout-{commit}", unpack), commit)


def built_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Fill a folder of the cache unless another run has. It appears whole or not at all."""
    CACHE.mkdir(mode=0o700, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                draft = Path(scratch, "draft")
                draft.mkdir()
                build(draft)
                draft.rename(folder)
    return folder
