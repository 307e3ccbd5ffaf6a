"""The training loop, with its optimizer and its checkpoint.

The main process holds the clock and the optimizers. The others only compute gradients.
"""

import math
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional

from tokenloom.adapt.change import TokenTensor
from tokenloom.config.adapting import TuneConfig
from tokenloom.modelling.causal_model import NewRows, load_frozen
from tokenloom.modelling.processes import Processes
from tokenloom.modelling.tuning_text import Blocks
from tokenloom.runtime.progress import Progress

RATE = 0.03  # of a table's spread
SLOWING_STEPS = 40
SHARED_RATE = 0.5
MEMORY = 0.98
FLOOR = 2e-3
AVERAGED_SHARE = 1 / 8
BLOCK_WIDTH = 1024  # finding a basis takes the cube of the width
SECONDS_BETWEEN_CHECKPOINTS = 30.0
CHECKPOINT_VERSION = 1


class TokenFamilies:
    """Groups of tokens that begin or end alike. They are used alike, so they share steps.

    A row takes its own step, and one for each of its families: all new tokens, and those with the
    same first piece, first two pieces, last piece and last two pieces.
    """

    def __init__(self, pieces: Sequence[tuple[int, ...]], device: torch.device) -> None:
        keys = [
            [("all", ())]
            + [("first", own[:size]) for size in (1, 2) if size <= len(own)]
            + [("last", own[-size:]) for size in (1, 2) if size <= len(own)]
            for own in pieces
        ]
        sizes = Counter(key for own in keys for key in own)
        shared = [key for key, size in sizes.items() if size > 1]
        places = {key: place for place, key in enumerate(shared, len(pieces))}
        self.size = len(pieces) + len(shared)
        links = [(row, row) for row in range(len(pieces))]
        links += [
            (row, places[key]) for row, own in enumerate(keys) for key in own if key in places
        ]
        self._to_families = _Sums([(family, row) for row, family in links], device)
        self._to_rows = _Sums(links, device)

    def gather(self, gradient: Tensor) -> Tensor:
        """Each row's gradient, then each family's."""
        return self._to_families(gradient)

    def scatter(self, steps: Tensor) -> Tensor:
        return self._to_rows(steps)


class Optimizer:
    """RMSProp along the principal axes of one table's gradients, with an average of its iterates.

    Hidden states are so lopsided (variances a million times apart in SmolLM2) that along the
    stored axes any rate is too high for a few directions and too low for the rest.
    """

    def __init__(self, rows: Tensor, spread: float, families: TokenFamilies) -> None:
        self._spread, self._families = spread, families
        self.rows, self.average = rows.clone(), rows.clone()
        self.state = {"rows": self.rows, "average": self.average}
        """Every tensor that a step changes, always in place."""
        for index, block in enumerate(rows.split(BLOCK_WIDTH, dim=1)):
            width = block.shape[1]
            self.state[f"covariance.{index}"] = rows.new_zeros(width, width)
            self.state[f"basis.{index}"] = torch.eye(width, device=rows.device)
            self.state[f"variance.{index}"] = rows.new_zeros(families.size, width)

    def step(self, gradient: Tensor, number: int) -> None:
        """Steps are numbered from 1."""
        blocks = (gradient * self._spread).split(BLOCK_WIDTH, dim=1)
        moves = [self._direction(block, index, number) for index, block in enumerate(blocks)]
        rate = RATE * min(number / 3, 1) / (1 + number / SLOWING_STEPS) ** 0.5
        self.rows.sub_(torch.cat(moves, dim=1), alpha=rate * self._spread)
        # The average stands in for a rate that falls to zero, which would have to know the end.
        self.average.lerp_(self.rows, 1 / (1 + AVERAGED_SHARE * (number - 1)))

    def _direction(self, gradient: Tensor, index: int, number: int) -> Tensor:
        covariance, basis, variance = (
            self.state[f"{name}.{index}"] for name in ("covariance", "basis", "variance")
        )
        covariance.addmm_(gradient.T, gradient, beta=MEMORY)
        if number <= 3 or number % (5 if number <= 50 else 20) == 0:
            fresh = torch.linalg.eigh(covariance.cpu().double()).eigenvectors.float().to(basis)
            variance.copy_(variance @ (basis.T @ fresh).square())
            basis.copy_(fresh)
        turned = self._families.gather(gradient @ basis)
        variance.lerp_(turned.square(), 1 - MEMORY)
        turned /= (variance / (1 - MEMORY**number)).sqrt_().add_(FLOOR)
        return self._families.scatter(turned) @ basis.T


class _Sums:
    """A sparse matrix with 1 on its diagonal, and `SHARED_RATE` at its other `entries`."""

    def __init__(self, entries: list[tuple[int, int]], device: torch.device) -> None:
        targets, self._sources = torch.tensor(sorted(entries), device=device).T.contiguous()
        self._weights = torch.where(targets == self._sources, 1.0, SHARED_RATE)
        counts = targets.bincount()
        self._offsets = counts.cumsum(0) - counts

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.embedding_bag(
            self._sources, rows, self._offsets, mode="sum", per_sample_weights=self._weights
        )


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
