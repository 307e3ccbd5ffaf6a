"""Wait out a server's rate limit for as long as its reply asks."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tokenloom.corpus.faults import http_status
from tokenloom.errors import UserError, causes

Result = TypeVar("Result")

MOST_WAITS = 12
_LONGEST_WAIT = 3600


def asked_wait(headers: Mapping[str, str]) -> int | None:
    """The seconds that a reply's `RateLimit` or `Retry-After` asks for."""
    if window := re.search(r"\br=0;\s*t=(\d+)", headers.get("RateLimit", "")):
        return int(window[1])
    if (after := headers.get("Retry-After", "").strip()).isdecimal():
        return int(after)
    with suppress(ValueError):
        return max(round(parsedate_to_datetime(after).timestamp() - time.time()), 0)
    return None


def patiently(request: Callable[[], Result], name: str) -> Result:
    """Make a request, and again after each wait that the server asks for."""
    for _ in range(MOST_WAITS):
        try:
            return request()
        except Exception as error:
            if (seconds := _wait_for(error)) is None:
                raise
        wait(seconds, name)
    return request()


def wait(seconds: int, name: str) -> None:
    if seconds > _LONGEST_WAIT:
        raise UserError(
            f"{name}: the server's rate limit is reached, and it asks to wait {seconds:,} s. "
            "Run the same command after that."
        )
    message = "tokenloom: Waiting %d s for the rate limit of %s."
    logging.getLogger("tokenloom").warning(message, seconds, name)
    time.sleep(seconds + 0.5)  # The header rounds down.


def _wait_for(error: Exception) -> int | None:
    if http_status(error) not in (429, 503):
        return None
    replies = (getattr(cause, "response", cause) for cause in causes(error))
    waits = (asked_wait(getattr(reply, "headers", None) or {}) for reply in replies)
    return next((each for each in waits if each is not None), None)
