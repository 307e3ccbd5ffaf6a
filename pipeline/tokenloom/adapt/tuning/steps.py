"""The training loop. The main process holds the clock and the optimizers; the others only compute
gradients, so they have nothing to resume and nothing to disagree about."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.tuning.checkpoint import Checkpoint
from tokenloom.adapt.tuning.model import load_frozen
from tokenloom.adapt.tuning.optimizer import Optimizer
from tokenloom.adapt.tuning.rows import NewRows
from tokenloom.adapt.tuning.team import Team
from tokenloom.adapt.tuning.text import Blocks
from tokenloom.config.commands import TuneConfig
from tokenloom.runtime.progress import Progress

SECONDS_BETWEEN_CHECKPOINTS = 30.0


@dataclass(frozen=True)
class Task:
    """All that a process needs to compute its part of a step."""

    folder: Path
    tensors: Sequence[TokenTensor]
    ids: list[int]
    blocks: Blocks
    blocks_per_step: int
    threads: int


@dataclass(frozen=True)
class Spent:
    steps: int
    seconds: float
    resumed_step: int


def lead(
    team: Team,
    task: Task,
    new: NewRows,
    optimizers: Sequence[Optimizer],
    checkpoint: Checkpoint,
    config: TuneConfig,
    progress: Progress,
) -> Spent:
    """Take steps until `config.steps` or `config.minutes` are spent."""
    resumed, seconds = checkpoint.restore()
    most_steps, most_seconds = config.steps or math.inf, 60 * (config.minutes or math.inf)
    step, saved_at = resumed, seconds
    team.tell(task)
    team.in_step = True
    with progress.stage("tuning", total=1000) as report:
        began = time.perf_counter() - seconds
        while step < most_steps and seconds < most_seconds:
            step = team.tell(step + 1)
            gradients = _gradients(team, task, new, [each.rows for each in optimizers], step)
            if all(gradient.isfinite().all() for gradient in gradients):
                for optimizer, gradient in zip(optimizers, gradients, strict=True):
                    optimizer.step(gradient, step)
            seconds = time.perf_counter() - began
            if seconds - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                checkpoint.save(step, seconds)
                saved_at = time.perf_counter() - began
            report(int(1000 * max(step / most_steps, seconds / most_seconds)))
    team.tell(None)
    team.in_step = False
    checkpoint.save(step, seconds)
    return Spent(step, seconds, resumed)


def assist(team: Team) -> None:
    """Serve the main process, for each run of a sweep, until it has no more to do."""
    while task := team.tell():
        team.in_step = True
        with team.using(task.threads):
            _assist_with(team, task)
        team.in_step = False


def _assist_with(team: Team, task: Task) -> None:
    new = NewRows(load_frozen(str(task.folder), team.device), task.tensors, task.ids)
    rows = new.read()
    while step := team.tell():
        _gradients(team, task, new, rows, step)


def _gradients(team: Team, task: Task, new: NewRows, rows: list[Tensor], step: int) -> list[Tensor]:
    ids, weights = task.blocks.draw(task.blocks_per_step * team.size, step)
    own = slice(team.rank, None, team.size)
    return team.add_up(new.gradients(team.share(rows), ids[own], weights[own]))
