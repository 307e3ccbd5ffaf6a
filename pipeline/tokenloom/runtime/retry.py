"""Try again after a fault that may pass."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tokenloom.errors import TransientError

Result = TypeVar("Result")

WAITS = (1.0, 2.0, 4.0)


def with_retries(attempt: Callable[[], Result], *, repeatable: bool) -> Result:
    """Call `attempt` up to four times; once if it isn't `repeatable`, like a generator."""
    for wait in WAITS if repeatable else ():
        with suppress(TransientError):
            return attempt()
        time.sleep(wait)
    return attempt()
