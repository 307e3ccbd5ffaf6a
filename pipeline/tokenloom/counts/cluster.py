"""A Dask cluster as the Executor that counts. Tables travel through a folder that all can reach."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

from tokenloom.errors import TransientError, UserError
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.redact import redact


@contextmanager
def cluster_executor(
    address: str, workers: int, scratch: Path, progress: Progress
) -> Iterator[Executor]:
    """`address` is a scheduler's, or `local` to start so many workers here."""
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError as error:
        raise UserError("cluster needs Dask. Install it with: pip install distributed") from error

    with ExitStack() as stack:
        scheduler = address
        if address == "local":
            scheduler = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    memory_limit=None,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                    local_directory=str(scratch),
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask scheduler answers at cluster={redact(address)}. Start one with "
                "`dask scheduler` and give its tcp:// address, or use cluster=local."
            ) from error
        if not client.nthreads():
            progress.warn("The scheduler has no workers yet. Waiting for one.")
            client.wait_for_workers(1)
        for worker, found in client.run(_look_around, scratch, on_error="return").items():
            if found != (version("tokenloom"), version("tokenizers"), True):
                raise UserError(
                    f"The worker {worker} needs this version of tokenloom and tokenizers, and must "
                    f"see {scratch.parents[1]}. Put out on a file system that the workers share."
                )
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise TransientError(
                "Workers kept dying on one shard. Give them more memory, and run again."
            ) from error


def _look_around(scratch: Path) -> tuple[str, str, bool]:
    return version("tokenloom"), version("tokenizers"), scratch.is_dir()
