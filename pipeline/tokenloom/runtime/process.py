"""Be a good guest in the caller's process, and say plainly when that process runs out of room."""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

from tokenloom.errors import UserError, first_line

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

STATE_LOCK = threading.RLock()
"""Held while something that the whole process shares, such as its environment, is changed."""


def shared_by_threads(
    setting: Callable[Arguments, AbstractContextManager[Value]],
) -> Callable[Arguments, AbstractContextManager[Value]]:
    """For a context that changes the process: the first thread in enters it, the last out leaves.

    Otherwise one thread would take another's change for the caller's own state, and restore that.
    """
    entered, values, users = ExitStack(), list[Value](), 0

    @contextmanager
    @wraps(setting)
    def shared(*arguments: Arguments.args, **keys: Arguments.kwargs) -> Iterator[Value]:
        nonlocal users
        with STATE_LOCK:
            if not users:
                values[:] = [entered.enter_context(setting(*arguments, **keys))]
            users += 1
        try:
            yield values[0]
        finally:
            with STATE_LOCK:
                users -= 1
                if not users:
                    entered.close()

    return shared


def import_rich() -> None:
    """Its first import draws from `random`, which would shift a seeded program's numbers."""
    with STATE_LOCK:
        if "rich.style" not in sys.modules:
            state = random.getstate()
            import_module("rich.style")
            random.setstate(state)


def end_with_parent(parent: int) -> None:
    """Have this process end when `parent` does, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def memory_advice() -> str:
    """What to do about a process that may have run out of memory."""
    if limit := _address_limit():
        return (
            f"ulimit -v allows {limit / 1e9:.1f}GB of address space, of which libraries reserve "
            "far more than they use. Raise it, and bound the run with memory= instead."
        )
    return "If memory ran out, set memory= or fewer threads, and run again."


def spare_address_space() -> None:
    """Arrow's allocator reserves 1 GB if it can, and under a limit Rust code then aborts."""
    if _address_limit():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def is_panic(error: BaseException) -> bool:
    """Whether Rust code panicked. That is no `Exception`, and its class can't be imported."""
    return type(error).__name__ == "PanicException"


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turn into a `UserError` what no one stage can foresee."""
    try:
        yield
    except RecursionError as error:
        raise UserError("An input is nested too deeply to read. Flatten it.") from error
    except BaseException as error:
        panic = is_panic(error)
        if panic and "retry-limit" in str(error):
            raise UserError(
                "A pattern of the pre-tokenizer or normalizer backtracks without end on this text."
                "\nRewrite it so that it has no repeat inside a repeat, as (a+)+ has."
            ) from error
        # Under such a limit, it is a library's loading or a thread's start that fails.
        starved = panic or isinstance(error, ImportError | OSError | RuntimeError | SystemError)
        if isinstance(error, MemoryError) or (starved and _near_address_limit(error)):
            raise UserError(f"Memory ran out ({first_line(error)}).\n{memory_advice()}") from error
        raise


def _near_address_limit(error: BaseException) -> bool:
    signs = ("map segment", "allocate", "thread", "memory", "shared object", "temporarily")
    causes = (error, error.__cause__, error.__context__)
    return bool(_address_limit()) and any(s in str(e).lower() for s in signs for e in causes)


def _address_limit() -> int | None:
    with suppress(ImportError):  # Windows has none
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        return None if limit == resource.RLIM_INFINITY else limit
    return None
