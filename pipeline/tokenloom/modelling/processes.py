"""The processes of a run that trains: several under `accelerate launch`, else one."""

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
TIMEOUT = timedelta(days=20)
_joined: "ContextVar[Processes | None]" = ContextVar("processes", default=None)


@dataclass
class Processes:
    """This process's place among them, and the ways to exchange values with the others."""

    device: torch.device
    size: int = 1
    rank: int = 0
    on_this_machine: int = 1
    in_step: bool = False
    """Whether the others now expect tensors, and so can't be sent a message."""

    def broadcast_message(self, message: Any = None) -> Any:
        """Give every process the main one's message."""
        return broadcast_object_list([message])[0] if self.size > 1 else message

    def broadcast_tensors(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Give every process the main one's tensors."""
        return broadcast(list(tensors)) if self.size > 1 else list(tensors)

    def summed(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return reduce(list(tensors), "sum") if self.size > 1 else list(tensors)

    def serve(self) -> None:
        """Do a part of each task that the main process sends, until it has no more."""
        while task := self.broadcast_message():
            self.in_step = True
            with self.using(task.threads):
                task.serve(self)
            self.in_step = False

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        """Have torch use this process's part of the machine's threads."""
        before = torch.get_num_threads()
        torch.set_num_threads(max(threads // self.on_this_machine, 1))
        try:
            yield
        finally:
            torch.set_num_threads(before)


def current_processes() -> Processes:
    return _joined.get() or Processes(_accelerator() or torch.device("cpu"))


@contextmanager
def join_processes() -> Iterator[Processes]:
    """Meet the launcher's other processes. However the main one leaves, it dismisses them."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or accelerate warns; `using` decides
    state = PartialState(cpu=not _accelerator(), timeout=TIMEOUT)
    device = torch.device("cpu") if state.device.type == "cpu" else state.device
    neighbours = get_cpu_distributed_information().local_world_size
    processes = Processes(device, state.num_processes, state.process_index, neighbours)
    token = _joined.set(processes)
    try:
        yield processes
    finally:
        _joined.reset(token)
        if not processes.in_step:
            if state.is_main_process:
                processes.broadcast_message(None)
            state.destroy_process_group()


def _accelerator() -> torch.device | None:
    if parse_flag_from_env("ACCELERATE_USE_CPU"):
        return None
    return torch.accelerator.current_accelerator(check_available=True)
