"""The processes that tune together. Without a launcher, a team of one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import (
    broadcast,
    broadcast_object_list,
    get_cpu_distributed_information,
    parse_flag_from_env,
    reduce,
)
from torch import Tensor

# The others wait while the main process counts a corpus. A process that dies is noticed at once.
PATIENCE = timedelta(days=20)


@dataclass
class Team:
    device: torch.device
    size: int = 1
    rank: int = 0
    on_this_machine: int = 1
    in_step: bool = False
    """Whether the others now expect tensors, and can't be told anything."""

    def tell(self, message: Any = None) -> Any:
        """Gives every process the main one's message."""
        return broadcast_object_list([message])[0] if self.size > 1 else message

    def share(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Gives every process the main one's tensors."""
        return broadcast(list(tensors)) if self.size > 1 else list(tensors)

    def add_up(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return reduce(list(tensors), "sum") if self.size > 1 else list(tensors)

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        """Have torch use this process's part of the machine's threads."""
        before = torch.get_num_threads()
        torch.set_num_threads(max(threads // self.on_this_machine, 1))
        try:
            yield
        finally:
            torch.set_num_threads(before)


_joined: ContextVar[Team | None] = ContextVar("team", default=None)


def current_team() -> Team:
    return _joined.get() or Team(_accelerator() or torch.device("cpu"))


@contextmanager
def joined() -> Iterator[Team]:
    """Meet the launcher's other processes. However the main one leaves, it dismisses them."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or accelerate warns; `using` decides
    state = PartialState(cpu=not _accelerator(), timeout=PATIENCE)
    device = torch.device("cpu") if state.device.type == "cpu" else state.device
    neighbours = get_cpu_distributed_information().local_world_size
    team = Team(device, state.num_processes, state.process_index, neighbours)
    token = _joined.set(team)
    try:
        yield team
    finally:
        _joined.reset(token)
        if not team.in_step:
            if state.is_main_process:
                team.tell(None)
            state.destroy_process_group()


def _accelerator() -> torch.device | None:
    if parse_flag_from_env("ACCELERATE_USE_CPU"):
        return None
    return torch.accelerator.current_accelerator(check_available=True)
