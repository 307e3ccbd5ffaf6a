"""What a run may use of the machine: its cores and its memory."""

import ctypes
import math
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError
from tokenloom.runtime.process import shared_by_threads

MB = 1_000_000
# One process with its libraries, what compiling kernels leaves behind, and allocators' slack.
PROCESS_BYTES = 420 * MB
LEAST_MEMORY = 800 * MB


@dataclass(frozen=True)
class Budget:
    threads: int
    memory: int
    # Only a bound that the user chose may thin the table: the machine never changes the result.
    bounded: bool

    @property
    def has_spare_core(self) -> bool:
        """Whether a side job may run beside a stage. A bound on memory has room for only one."""
        return self.threads > 1 and not self.bounded


def plan_budget(threads: int | None, memory: int | None) -> Budget:
    from loky import cpu_count  # it knows of affinity and container quotas

    if memory is not None and memory < LEAST_MEMORY:
        raise UserError(
            f"memory={format_size(memory)} is too small to work in. "
            f"Use at least memory={format_size(LEAST_MEMORY)}."
        )
    return Budget(threads or cpu_count(), memory or machine_memory(), bounded=memory is not None)


def machine_memory(proc: Path = Path("/proc"), cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The machine's memory, or the tightest limit of the container or job around this process."""
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (proc / "self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2])
            for level in (group, *group.parents):
                inner = level.relative_to("/")
                for file in (inner / "memory.max", "memory" / inner / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # absent, or "max"
                        limits.append(int((cgroups / file).read_text()))
    return min(limits)


@shared_by_threads
@contextmanager
def hold_libraries_to(budget: Budget) -> Iterator[None]:
    """Limit the threads of Arrow and `tokenizers`. The latter keeps a process's first limit.

    Runs that overlap share the limit of the first.
    """
    import pyarrow as pa

    arrow, rayon = pa.cpu_count(), os.environ.get("RAYON_NUM_THREADS")
    pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own keeps over 100 MB of freed memory
    pa.set_cpu_count(budget.threads)
    os.environ["RAYON_NUM_THREADS"] = str(budget.threads)
    try:
        yield
    finally:
        pa.set_memory_pool(pool)
        pa.set_cpu_count(arrow)
        os.environ.pop("RAYON_NUM_THREADS", None)
        if rayon is not None:
            os.environ["RAYON_NUM_THREADS"] = rayon


def format_size(size: float) -> str:
    """A number of bytes as the keys take it, to three digits: 1.5GB."""
    power = min(int(math.log10(max(size, 1) * 1.0005) // 3), 4)
    return f"{size / 1000**power:.3g}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def release_memory() -> None:
    """Hand freed memory back to the system, so that one stage's peak doesn't add to the next."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def total_size(sizes: Iterable[int | None]) -> int | None:
    """The sum of the sizes, or None if one is unknown."""
    known = list(sizes)
    return None if None in known else sum(filter(None, known))
