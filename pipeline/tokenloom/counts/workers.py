"""Who does the counting: threads, processes or a Dask cluster, all behind one Executor."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

from tokenloom.errors import TransientError
from tokenloom.runtime.budget import MB, PROCESS_BYTES, Budget

Result = TypeVar("Result")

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
class Crew:
    workers: int
    threads_each: int
    processes: bool
    table_bytes: int


def plan_crew(budget: Budget, *, tasks: int, native: bool, processes: bool | None) -> Crew:
    """As many threads as the memory can feed. With `processes` None, they are used if need be."""
    free = budget.memory - PROCESS_BYTES
    thread_bytes = _THREAD_BYTES[native] + _PEAK_OVER_TABLE * _LEAST_TABLE_BYTES
    workers = min(budget.threads, tasks, free // (_WORKER_BYTES + thread_bytes))
    if processes is None:
        processes = budget.threads > _MOST_THREADS_A_PROCESS
    if processes and workers > 1:
        free -= workers * _WORKER_BYTES
    else:
        processes = False
    threads = max(min(budget.threads, free // thread_bytes), 1)
    workers = workers if processes else min(threads, max(tasks, 1))
    table_bytes = (free // threads - _THREAD_BYTES[native]) // _PEAK_OVER_TABLE
    return Crew(workers, threads // workers, processes, min(table_bytes, _MOST_TABLE_BYTES))


def plan_cluster_crew(budget: Budget, *, native: bool, local: bool) -> Crew:
    """Dask runs one task on each thread. On another machine, `memory` is for each of those."""
    if not local:
        memory = budget.memory if budget.chosen else _REMOTE_THREAD_BYTES
        budget = Budget(threads=1, memory=memory, chosen=True)
    crew = plan_crew(budget, tasks=budget.threads, native=native, processes=True)
    if crew.processes or not local:
        return replace(crew, threads_each=1)
    spare = budget.memory - PROCESS_BYTES - _WORKER_BYTES - _THREAD_BYTES[native]
    table_bytes = min(max(spare // _PEAK_OVER_TABLE, _LEAST_TABLE_BYTES), _MOST_TABLE_BYTES)
    return Crew(workers=1, threads_each=1, processes=True, table_bytes=table_bytes)


@contextmanager
def local_executor(crew: Crew) -> Iterator[Executor]:
    if not crew.processes:
        with thread_pool(crew.workers) as threads:
            yield threads
        return
    # Unlike multiprocessing, loky works from a notebook or a script without a __main__ guard.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    environment = {
        "RAYON_NUM_THREADS": str(crew.threads_each),
        "OMP_NUM_THREADS": "1",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    pool = ProcessPoolExecutor(
        crew.workers, initializer=_follow_parent, initargs=(os.getpid(),), env=environment
    )
    try:
        for _ in range(crew.workers):  # they start up while the caller loads its kernels
            pool.submit(_load_libraries)
        yield pool
    except BrokenProcessPool as error:
        raise TransientError(
            "A counting process was killed, perhaps for lack of memory. Set memory, and run again."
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


def _load_libraries() -> None:
    import_module("tokenloom.counts.parts")


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_all(
    executor: Executor,
    function: Callable[..., Result],
    calls: Sequence[tuple[Any, ...]],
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
