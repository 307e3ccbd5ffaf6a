"""Plan and start the workers that read: threads, processes or Dask, all behind one Executor."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from tokenloom.corpus.shards import Shard
from tokenloom.errors import TransientError, UserError, redact
from tokenloom.runtime.budget import MB, PROCESS_BYTES, Budget, total_size
from tokenloom.runtime.process import end_with_parent
from tokenloom.runtime.progress import Progress

Result = TypeVar("Result")

# Under this much text, starting processes or a compiler costs more than it saves.
SMALL_CORPUS_BYTES = 32 * MB
_WORKER_BYTES = 230 * MB
_REMOTE_THREAD_BYTES = 2000 * MB
# A thread's batches in flight. The generic counter keeps offsets for every byte of them.
_THREAD_BYTES = {True: 70 * MB, False: 250 * MB}
# Growing, draining and sorting a table hold several copies of it for a moment.
_PEAK_OVER_TABLE = 4
_LEAST_TABLE_BYTES, _MOST_TABLE_BYTES = 10 * MB, 500 * MB
# Python's share of counting is small, but on more threads than this it would be the limit.
_MOST_THREADS_A_PROCESS = 4


@dataclass(frozen=True)
class Workers:
    """How many tasks run at once, and what each of them gets."""

    count: int
    threads_each: int
    processes: bool
    table_bytes: int
    """What each thread may hold before it spills."""


def plan_workers(budget: Budget, *, tasks: int, native: bool, processes: bool | None) -> Workers:
    """Plan as many threads as the memory allows. If `processes` is None, their number decides."""
    free = budget.memory - PROCESS_BYTES
    thread_bytes = _THREAD_BYTES[native] + _PEAK_OVER_TABLE * _LEAST_TABLE_BYTES
    workers = min(budget.threads, tasks, free // (_WORKER_BYTES + thread_bytes))
    if processes is None:
        processes = budget.threads > _MOST_THREADS_A_PROCESS
    if processes and workers > 1 and _may_have_children():
        free -= workers * _WORKER_BYTES
    else:
        processes = False
    threads = max(min(budget.threads, free // thread_bytes), 1)
    workers = workers if processes else min(threads, max(tasks, 1))
    table_bytes = (free // threads - _THREAD_BYTES[native]) // _PEAK_OVER_TABLE
    return Workers(workers, threads // workers, processes, min(table_bytes, _MOST_TABLE_BYTES))


def is_small(shards: Sequence[Shard]) -> bool:
    size = total_size(shard.text_bytes for shard in shards)
    return size is not None and size < SMALL_CORPUS_BYTES


def plan_shard_workers(
    shards: Sequence[Shard], tasks: int, budget: Budget, cluster: str | None, *, native: bool
) -> Workers:
    """The workers that suit these shards, of which `tasks` are still to be read."""
    portable = all(shard.portable for shard in shards)
    if cluster and not portable:
        raise UserError("A cluster can't read data held in Python. Save it, and use corpus.path.")
    if cluster:
        return plan_cluster_workers(budget, native=native, local=cluster == "local")
    if not portable or is_small(shards):
        return plan_workers(budget, tasks=tasks, native=native, processes=False)
    python_bound = any(shard.holds_gil for shard in shards)
    return plan_workers(budget, tasks=tasks, native=native, processes=python_bound or None)


def _may_have_children() -> bool:
    """A worker of a `multiprocessing.Pool` or of a `DataLoader` may not."""
    return not multiprocessing.current_process().daemon


def plan_cluster_workers(budget: Budget, *, native: bool, local: bool) -> Workers:
    """Plan Dask's workers, of one thread each. On other machines, `memory` is for each."""
    if not local:
        memory = budget.memory if budget.bounded else _REMOTE_THREAD_BYTES
        budget = Budget(threads=1, memory=memory, bounded=True)
    workers = plan_workers(budget, tasks=budget.threads, native=native, processes=True)
    if workers.processes or not local:
        return replace(workers, threads_each=1)
    spare = budget.memory - PROCESS_BYTES - _WORKER_BYTES - _THREAD_BYTES[native]
    table_bytes = min(max(spare // _PEAK_OVER_TABLE, _LEAST_TABLE_BYTES), _MOST_TABLE_BYTES)
    return Workers(count=1, threads_each=1, processes=True, table_bytes=table_bytes)


@contextmanager
def local_executor(workers: Workers) -> Iterator[Executor]:
    if not workers.processes:
        with thread_pool(workers.count) as threads:
            yield threads
        return
    # Unlike multiprocessing, loky works from a notebook or a script without a __main__ guard.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    environment = {
        "RAYON_NUM_THREADS": str(workers.threads_each),
        "OMP_NUM_THREADS": "1",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    pool = ProcessPoolExecutor(
        workers.count, initializer=_follow_parent, initargs=(os.getpid(),), env=environment
    )
    try:
        for _ in range(workers.count):  # they start up while the caller loads its kernels
            pool.submit(_load_libraries)
        yield pool
    except BrokenProcessPool as error:
        raise TransientError(
            "A worker process was killed, perhaps for lack of memory. Set memory, and run again."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(
    executor: Executor,
    function: Callable[..., Result],
    calls: Sequence[tuple[object, ...]],
    on_tick: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Make every call, and raise the first error as soon as there is one."""
    futures = [executor.submit(function, *arguments) for arguments in calls]
    waiting = set(futures)
    while waiting:
        done, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
        on_tick()
        for future in done:
            future.result()
    return [future.result() for future in futures]


@contextmanager
def cluster_executor(
    address: str, workers: int, scratch: Path, progress: Progress
) -> Iterator[Executor]:
    """Connect to the Dask scheduler at `address`, or for `local` start one with `workers`.

    Tables travel through `scratch`, so every worker must see that folder.
    """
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
                    processes=_may_have_children(),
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
        for worker, found in client.run(_worker_setup, scratch, on_error="return").items():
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


def _load_libraries() -> None:
    import_module("tokenloom.counts.parts")


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(parent)


def _worker_setup(scratch: Path) -> tuple[str, str, bool]:
    return version("tokenloom"), version("tokenizers"), scratch.is_dir()
