"""Build a folder beside its target, under a lock, and rename it into place."""

import errno
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tokenloom.errors import UserError
from tokenloom.runtime.manifest import MANIFEST, Kind, files_in, read_manifest

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENAMETOOLONG)


def target_of(out: str | None) -> Path:
    fresh = Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(4)}")
    return (Path(out).expanduser() if out else fresh).resolve()


@dataclass
class Workspace:
    """A hidden folder beside the target. What is in `saved` outlives a run that was cut short."""

    target: Path
    root: Path
    scratch: Path
    # A run that fails on bad input leaves nothing behind, unless it has work worth resuming.
    worth_keeping: bool = False

    @property
    def saved(self) -> Path:
        return self.root / "saved"

    def commit(self, built: Path, kind: Kind, *, overwrite: bool) -> None:
        """Make the finished folder `built` the target."""
        check_target(self.target, kind, overwrite=overwrite)  # it may have changed meanwhile
        flush(built)
        if self.target.exists():
            self.target.rename(self.root / "replaced")
        built.rename(self.target)


def flush(folder: Path) -> None:
    """Have the files reach the disk, so that a crash can't leave a renamed but hollow folder."""
    for name in files_in(folder):
        flush_file(folder / name)


def flush_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def check_target(target: Path, kind: Kind, *, overwrite: bool) -> None:
    if not target.exists():
        return
    elsewhere = f"Choose a new folder, such as out={target / kind}."
    if not target.is_dir():
        raise UserError(f"out={target} is a file. Choose a folder that doesn't exist yet.")
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise UserError(f"out={target} is in use as a mount or the working folder. {elsewhere}")
    if not any(target.iterdir()):
        return
    try:
        ours = {*read_manifest(target, kind)["files"], MANIFEST, ".DS_Store"}
    except UserError as error:
        raise UserError(f"{error} It is never replaced. {elsewhere}") from error
    if strangers := [name for name in files_in(target) if name not in ours]:
        raise UserError(
            f"out={target} holds {strangers[0]}, which its manifest doesn't list, so it is never "
            "replaced. Move that away, or choose another out."
        )
    if not overwrite:
        raise UserError(f"out={target} already exists. Pass overwrite=true to replace it.")


@contextmanager
def open_workspace(target: Path) -> Iterator[Workspace]:
    root = target.with_name(f".{target.name}.tokenloom")
    with _disk_errors(target), _new_parents(target), _locked(root, target):
        workspace = Workspace(target, root, root / f"scratch-{secrets.token_hex(4)}")
        _tidy(workspace)
        workspace.worth_keeping = workspace.saved.exists()
        workspace.scratch.mkdir()
        finished = False
        try:
            yield workspace
            finished = True
        except KeyboardInterrupt as interrupt:
            workspace.worth_keeping = True
            if workspace.saved.exists():
                interrupt.add_note(
                    f"The same command with {shlex.quote(f'out={target}')} goes on from here.\n"
                    f"Its work, which holds corpus text, is in {root}; to give up, delete that."
                )
            raise
        finally:
            if workspace.saved.exists() and (finished or not workspace.worth_keeping):
                # Moved first: a kill midway must not leave half of it to be resumed from.
                workspace.saved.rename(root / f"{workspace.scratch.name}-saved")
            _tidy(workspace)


def _tidy(workspace: Workspace) -> None:
    replaced = workspace.root / "replaced"
    if replaced.exists() and not workspace.target.exists():  # stopped between the two renames
        replaced.rename(workspace.target)
    for leftover in (replaced, *workspace.root.glob("scratch-*")):
        shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def _locked(root: Path, target: Path) -> Iterator[None]:
    root.mkdir(exist_ok=True)
    lock = FileLock(root / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"Another run is writing {target}. Wait for it, or choose another out."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # before the release, or the next run's lock file might go
            (root / "lock").unlink()
        lock.release()
        with suppress(OSError):
            root.rmdir()


@contextmanager
def _new_parents(target: Path) -> Iterator[None]:
    made = [parent for parent in target.parents if not parent.exists()]
    if target.parent.is_file():
        raise UserError(f"{target.parent} is a file, so it can't hold out. Choose another out.")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):  # they stay once they hold something
            for parent in made:
                parent.rmdir()


@contextmanager
def _disk_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM + _NO_ACCESS:
            raise
        remedy = "Free some space" if error.errno in NO_ROOM else "Check the path and its owner"
        raise UserError(
            f"Can't write {target}: {os.strerror(error.errno)}. {remedy}, or choose another out."
        ) from error
