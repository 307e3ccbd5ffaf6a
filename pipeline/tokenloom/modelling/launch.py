"""Under `accelerate launch`, one process runs the command and the others help it train."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from tokenloom.errors import UserError, how_to_install

# The variables for the number of processes and for this one's rank: torchrun's, then MPI's.
_LAUNCHERS = {
    "WORLD_SIZE": "RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
}


def launched_rank() -> int | None:
    """This process's rank, or None unless a launcher started several processes."""
    for size, rank in _LAUNCHERS.items():
        # A cluster may set the first pair in every shell; only a launcher adds LOCAL_RANK.
        started = rank in os.environ and (rank != "RANK" or "LOCAL_RANK" in os.environ)
        if started and int(os.environ.get(size, 1)) > 1:
            return int(os.environ[rank])
    return None


@contextmanager
def as_main_process(*, tunes: bool, probing: bool = False) -> Iterator[None]:
    """Only the main process enters. Any other helps it to tune or probe, and then exits."""
    rank = launched_rank()
    with ExitStack() as stack:
        if rank is not None and (tunes or probing):
            require_libraries(probing=probing)
            from tokenloom.modelling.processes import join_processes

            processes = stack.enter_context(join_processes())
            if rank:
                processes.serve()
        if rank:
            raise SystemExit(0)
        yield


def require_libraries(*, probing: bool = False) -> None:
    """Refuse to train without torch and accelerate. The modules that train import both."""
    if missing := [name for name in ("torch", "accelerate") if not find_spec(name)]:
        needed, install = " and ".join(missing), how_to_install("adapt")
        if probing:
            raise UserError(f"probe needs {needed}: {install}.")
        raise UserError(f"Tuning needs {needed}. Leave out the tune keys, or {install}.")
