"""How stages tell whoever is watching what they do, and how long each took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Unit = Literal["bytes", "merges", "tokens", ""]
Report = Callable[[int], None]
"""Takes the amount done so far."""


class Progress:
    """Times the stages and shows nothing. A view overrides `show` and `warn`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str, total: int | None = None, unit: Unit = "") -> Iterator[Report]:
        began = time.perf_counter()
        with self.show(name, total, unit) as report:
            yield report
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 3)

    @contextmanager
    def show(self, name: str, total: int | None, unit: Unit) -> Iterator[Report]:
        yield lambda done: None

    def warn(self, message: str) -> None:
        """Say something that can't wait for the summary."""
