"""The training loop, and its checkpoint.

The main process holds the clock and the optimizers. The others only compute gradients, so they
have nothing to resume and nothing to disagree about.
"""

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tokenloom.adapt.change import TokenTensor
from tokenloom.config.commands import TuneConfig
from tokenloom.modelling.causal_model import load_frozen
from tokenloom.modelling.new_rows import NewRows
from tokenloom.modelling.optimizer import Optimizer
from tokenloom.modelling.processes import Processes
from tokenloom.modelling.tuning_text import Blocks
from tokenloom.runtime.progress import Progress

SECONDS_BETWEEN_CHECKPOINTS = 30.0
CHECKPOINT_VERSION = 1


@dataclass(frozen=True)
class GradientTask:
    """All that a process needs to compute its part of a step."""

    folder: Path
    tensors: Sequence[TokenTensor]
    ids: list[int]
    blocks: Blocks
    blocks_per_step: int
    threads: int


@dataclass(frozen=True)
class Effort:
    """How long tuning ran, counting the part before a resume."""

    steps: int
    seconds: float
    resumed_step: int


@dataclass(frozen=True)
class Checkpoint:
    """The optimizers' state, in a file that only the same job finds."""

    folder: Path
    digest: str
    state: Mapping[str, Tensor]

    @property
    def path(self) -> Path:
        return self.folder / f"tuning-{CHECKPOINT_VERSION}-{self.digest}.safetensors"

    def restore(self) -> tuple[int, float]:
        """Fill `state`, and give the steps and seconds spent. Without a sound file, none were."""
        try:
            with safe_open(self.path, "pt") as file:
                for name, tensor in self.state.items():
                    tensor.copy_(file.get_tensor(name))
                spent = file.metadata()
        except (FileNotFoundError, SafetensorError):
            return 0, 0.0
        return int(spent["steps"]), float(spent["seconds"])

    def save(self, steps: int, seconds: float) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / "tuning.partial"
        with partial.open("wb") as file:
            file.write(save(dict(self.state), {"steps": str(steps), "seconds": str(seconds)}))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)


def run_steps(
    processes: Processes,
    task: GradientTask,
    new: NewRows,
    optimizers: Sequence[Optimizer],
    checkpoint: Checkpoint,
    config: TuneConfig,
    progress: Progress,
) -> Effort:
    """Take steps until `config.steps` or `config.minutes` are spent."""
    resumed, seconds = checkpoint.restore()
    most_steps, most_seconds = config.steps or math.inf, 60 * (config.minutes or math.inf)
    step, saved_at = resumed, seconds
    processes.broadcast_message(task)
    processes.in_step = True
    with progress.stage("tuning", total=1000) as report:
        began = time.perf_counter() - seconds
        while step < most_steps and seconds < most_seconds:
            step = processes.broadcast_message(step + 1)
            gradients = _gradients(processes, task, new, [each.rows for each in optimizers], step)
            if all(gradient.isfinite().all() for gradient in gradients):
                for optimizer, gradient in zip(optimizers, gradients, strict=True):
                    optimizer.step(gradient, step)
            seconds = time.perf_counter() - began
            if seconds - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                checkpoint.save(step, seconds)
                saved_at = time.perf_counter() - began
            report(int(1000 * max(step / most_steps, seconds / most_seconds)))
    processes.broadcast_message(None)
    processes.in_step = False
    checkpoint.save(step, seconds)
    return Effort(step, seconds, resumed)


def serve_gradients(processes: Processes) -> None:
    """Serve the main process, for each run of a sweep, until it has no more to do."""
    while task := processes.broadcast_message():
        processes.in_step = True
        with processes.using(task.threads):
            _serve_task(processes, task)
        processes.in_step = False


def _serve_task(processes: Processes, task: GradientTask) -> None:
    new = NewRows(load_frozen(str(task.folder), processes.device), task.tensors, task.ids)
    rows = new.read()
    while step := processes.broadcast_message():
        _gradients(processes, task, new, rows, step)


def _gradients(
    processes: Processes, task: GradientTask, new: NewRows, rows: list[Tensor], step: int
) -> list[Tensor]:
    ids, weights = task.blocks.draw(task.blocks_per_step * processes.size, step)
    own = slice(processes.rank, None, processes.size)
    return processes.summed(
        new.gradients(processes.broadcast_tensors(rows), ids[own], weights[own])
    )
