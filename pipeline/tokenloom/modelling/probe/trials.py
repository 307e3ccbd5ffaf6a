"""Train and score a model for each tokenizer and seed. This imports torch.

Under `accelerate launch` the processes share out whole models, so their number changes no result.
"""

import hashlib
import json
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tokenloom.errors import UserError
from tokenloom.modelling.probe.model import ProbeModel
from tokenloom.modelling.probe.plan import Candidate, Design
from tokenloom.modelling.probe.results import Score
from tokenloom.modelling.processes import Processes, current_processes
from tokenloom.modelling.tuning_loop import SECONDS_BETWEEN_CHECKPOINTS, Checkpoint
from tokenloom.runtime.manifest import write_json
from tokenloom.runtime.progress import Progress, Report

_VERSION = 1
_WARM_UP, _COOL_DOWN = 0.05, 0.5


@dataclass(frozen=True)
class Trial:
    """One model."""

    candidate: Candidate
    design: Design
    seed: int
    saved: Path

    @property
    def folder(self) -> Path:
        """For its checkpoint. It is named by all that decides the result."""
        own = self.candidate
        named = repr((_VERSION, own.digest, own.rows, own.steps, self.design, self.seed))
        return self.saved / hashlib.sha256(named.encode()).hexdigest()[:32]

    @property
    def score_file(self) -> Path:
        return self.folder.with_suffix(".json")


@dataclass(frozen=True)
class Trials:
    """Those that are still to be run."""

    waiting: Sequence[Trial]
    threads: int

    def serve(self, processes: Processes, progress: Progress | None = None) -> None:
        """Run this process's share of them, and wait for the other processes."""
        own, done = self.waiting[processes.rank :: processes.size], 0
        total = sum(each.candidate.steps * each.design.batch_tokens for each in own)
        with (progress or Progress()).stage("training", total, "tokens") as report:
            for trial in own:
                _run(trial, processes.device, lambda tokens, done=done: report(done + tokens))  # type: ignore[misc]
                done += trial.candidate.steps * trial.design.batch_tokens
            processes.summed([torch.zeros(1, device=processes.device)])


def run_trials(
    candidates: Sequence[Candidate],
    design: Design,
    seeds: int,
    saved: Path,
    threads: int,
    progress: Progress,
) -> list[list[Score]]:
    """Each candidate's score for each seed. What `saved` holds of an earlier run is not redone."""
    trials = [[Trial(each, design, seed, saved) for seed in range(seeds)] for each in candidates]
    # Seed by seed, so that a run that is cut short can be finished at once with fewer seeds.
    in_order = (each for of_seed in zip(*trials, strict=True) for each in of_seed)
    waiting = {each.folder: each for each in in_order if not each.score_file.exists()}
    processes, task = current_processes(), Trials(list(waiting.values()), threads)
    saved.mkdir(exist_ok=True)
    processes.broadcast_message(task)
    processes.in_step = True
    try:
        with processes.using(threads):
            task.serve(processes, progress)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"The probe ran out of memory on {processes.device}. Lower batch_tokens or hidden_size."
        ) from error
    processes.in_step = False
    return [[json.loads(each.score_file.read_bytes()) for each in own] for own in trials]


def _run(trial: Trial, device: torch.device, report: Report) -> None:
    candidate, design = trial.candidate, trial.design
    with np.load(candidate.file) as arrays:
        passages = np.split(arrays["ids"], arrays["ends"][:-1])
        tests = [arrays[name] for name in arrays if name.startswith("test")]
    # With one seed, every tokenizer's model meets the passages in the same order.
    order = np.random.default_rng(trial.seed).permutation(len(passages))
    stream = np.concatenate([passages[at] for at in order])
    stream = np.resize(stream, candidate.steps * design.batch_tokens + 1)
    counts = np.bincount(stream, minlength=candidate.rows + 1)[:-1]
    model = ProbeModel(design, counts, trial.seed, device)
    seconds = _train(model, stream, trial, report)

    nats = [
        np.sum([model.nats(*batch) for batch in _batches(ids, model, design)], axis=0)
        for ids in tests
    ]
    bits, by_frequency = (np.array(nats).T / math.log(2)).tolist()
    score = Score(bits=bits, frequency_bits=by_frequency, seconds=seconds, device=device.type)
    trial.folder.mkdir(exist_ok=True)
    write_json(trial.folder / "score", score)
    (trial.folder / "score").replace(trial.score_file)
    shutil.rmtree(trial.folder)


def _train(model: ProbeModel, stream: np.ndarray, trial: Trial, report: Report) -> float:
    """Take the steps that its checkpoint lacks, and give the seconds that all have taken."""
    design, steps, weights = trial.design, trial.candidate.steps, list(model.body.parameters())
    optimizer = torch.optim.AdamW(weights, 0.0, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    checkpoint = Checkpoint(trial.folder, "probe", _state_of(optimizer, weights))
    first, seconds = checkpoint.restore()
    began, saved_at = time.perf_counter() - seconds, seconds
    batches = _batches(stream[first * design.batch_tokens :], model, design)
    for step, batch in enumerate(batches, first + 1):
        share = min(step / (_WARM_UP * steps), 1, (steps + 1 - step) / (_COOL_DOWN * steps))
        optimizer.param_groups[0]["lr"] = share * design.learning_rate
        optimizer.zero_grad()
        with torch.enable_grad():
            model.backward(*batch)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        seconds = time.perf_counter() - began
        if seconds - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(step, seconds)
            saved_at = time.perf_counter() - began
        report(step * design.batch_tokens)
    return seconds


def _state_of(optimizer: torch.optim.Optimizer, weights: Sequence[Tensor]) -> dict[str, Tensor]:
    """Every tensor that a step changes. An idle step has the optimizer make its own."""
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    optimizer.step()
    for weight in weights:
        optimizer.state[weight]["step"].zero_()
    return {
        f"{index}.{name}": tensor.detach()
        for index, weight in enumerate(weights)
        for name, tensor in {"weight": weight, **optimizer.state[weight]}.items()
    }


def _batches(ids: np.ndarray, model: ProbeModel, design: Design) -> Iterator[tuple[Tensor, Tensor]]:
    """Inputs and targets. The last row is filled up with the id that isn't predicted."""
    length = design.sequence_length
    for start in range(0, len(ids) - 1, design.batch_tokens):
        part = ids[start : start + design.batch_tokens + 1]
        part = np.pad(part, (0, -(len(part) - 1) % length), constant_values=model.rows)
        batch = torch.from_numpy(part).long().to(model.body.device)
        yield batch[:-1].view(-1, length), batch[1:].view(-1, length)
