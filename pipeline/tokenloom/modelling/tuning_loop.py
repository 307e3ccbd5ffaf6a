"""The training loop and its checkpoint.

The main process holds the clock and the optimizers. The others only compute gradients.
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
from tokenloom.config.adapting import TuneConfig
from tokenloom.modelling.frozen import load_frozen
from tokenloom.modelling.matching import StateMatching
from tokenloom.modelling.new_rows import NewRows
from tokenloom.modelling.next_token import NextToken
from tokenloom.modelling.optimizer import Optimizer
from tokenloom.modelling.processes import Processes
from tokenloom.runtime.progress import Progress

SECONDS_BETWEEN_CHECKPOINTS = 30.0
CHECKPOINT_VERSION = 2

Lesson = NextToken | StateMatching
"""A loss, with the text that it is computed on."""


@dataclass(frozen=True)
class GradientTask:
    """All that a process needs to compute its part of a step."""

    folder: Path
    tensors: Sequence[TokenTensor]
    ids: list[int]
    lesson: Lesson
    earlier_steps: int
    """Those of earlier runs, after which the text and the learning rate go on."""
    threads: int

    def open(self, processes: Processes) -> NewRows:
        model = load_frozen(str(self.folder), processes.device, halved=self.lesson.halved)
        return NewRows(model, self.tensors, self.ids)

    def serve(self, processes: Processes) -> None:
        """Compute gradients for the main process, until it has no more steps."""
        new = self.open(processes)
        rows, gradients = new.read(), self.lesson.start(new, processes)
        while step := processes.broadcast_message():
            processes.summed(gradients(processes.broadcast_tensors(rows), step))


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
    gradients_of = task.lesson.start(new, processes)
    processes.broadcast_message(task)
    processes.in_step = True
    with progress.stage("tuning", total=1000) as report:
        began = time.perf_counter() - seconds
        while step < most_steps and seconds < most_seconds:
            step += 1
            overall = processes.broadcast_message(task.earlier_steps + step)
            rows = processes.broadcast_tensors([each.rows for each in optimizers])
            gradients = processes.summed(gradients_of(rows, overall))
            if all(gradient.isfinite().all() for gradient in gradients):
                for optimizer, gradient in zip(optimizers, gradients, strict=True):
                    optimizer.step(gradient, step, task.lesson.rates.at(overall))
            seconds = time.perf_counter() - began
            if seconds - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                checkpoint.save(step, seconds)
                saved_at = time.perf_counter() - began
            report(int(1000 * max(step / most_steps, seconds / most_seconds)))
    processes.broadcast_message(None)
    processes.in_step = False
    checkpoint.save(step, seconds)
    return Effort(step, seconds, resumed)
