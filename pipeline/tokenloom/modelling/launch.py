"""Under `accelerate launch`, one process runs the command and the others only lend a hand."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tokenloom.adapt.tuning import require_libraries

# The variables for the number of processes and for this one's rank: torchrun's, then MPI's.
_LAUNCHERS = {
    "WORLD_SIZE": "RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
}


def launched_rank() -> int | None:
    """None unless a launcher started several processes."""
    for size, rank in _LAUNCHERS.items():
        # A cluster may set the first pair in every shell; only a launcher adds LOCAL_RANK.
        started = rank in os.environ and (rank != "RANK" or "LOCAL_RANK" in os.environ)
        if started and int(os.environ.get(size, 1)) > 1:
            return int(os.environ[rank])
    return None


@contextmanager
def as_main_process(*, tunes: bool) -> Iterator[None]:
    """Only the main process enters. Any other helps with its tuning, and then exits."""
    rank = launched_rank()
    with ExitStack() as stack:
        if rank is not None and tunes:
            require_libraries()
            from tokenloom.adapt.tuning.steps import assist
            from tokenloom.adapt.tuning.team import joined

            team = stack.enter_context(joined())
            if rank:
                assist(team)
        if rank:
            raise SystemExit(0)
        yield
