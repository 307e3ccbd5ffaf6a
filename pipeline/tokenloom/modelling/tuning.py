"""Train the new embedding rows of a causal model, and nothing else. This imports torch."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch

from tokenloom.adapt.change import Change, TokenTensor
from tokenloom.adapt.weights.rows import write_rows
from tokenloom.config.adapting import TuneConfig
from tokenloom.errors import UserError
from tokenloom.folder.manifest import TuningRecord
from tokenloom.modelling.causal_model import NewRows, context_length, load_frozen, total_bits
from tokenloom.modelling.processes import Processes, current_processes
from tokenloom.modelling.tuning_loop import (
    Checkpoint,
    Effort,
    GradientTask,
    Optimizer,
    TokenFamilies,
    run_steps,
)
from tokenloom.modelling.tuning_text import DocumentEncoder, cut_blocks, sample_passages
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.loading import LoadedTokenizer

# A sample this small can't broadcast_message rows apart that differ by less.
NOISE = 0.01
MANY_PASSES = 4


@dataclass(frozen=True)
class TuningJob:
    """What tuning is given."""

    folder: Path
    """A loadable model whose rows for `change.pieces` are to be tuned, in place."""
    base: str
    change: Change
    old_tokenizer: LoadedTokenizer
    texts: Mapping[str, list[str]]
    """Documents to train on, by group."""
    shares: Mapping[str, float]
    """Each group's share of the bytes."""
    held_out: Mapping[str, list[str]]
    config: TuneConfig
    saved: Path
    """For checkpoints: a folder that outlives a kill."""
    threads: int
    tensors: Sequence[TokenTensor]


@dataclass(frozen=True)
class TuningResult:
    """What tuning did. With nothing to train, there are no steps and a note says why."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    device: str = "cpu"
    processes: int = 1
    resumed_step: int = 0
    measured_bytes: int = 0
    """How much text the bits per byte were measured on."""
    base_bits_per_byte: float | None = None
    mean_bits_per_byte: float | None = None
    tuned_bits_per_byte: float | None = None
    """With the rows that were written."""
    notes: tuple[str, ...] = ()
    """Warnings, for the summary."""

    def record(self) -> TuningRecord:
        return cast(TuningRecord, {k: v for k, v in vars(self).items() if k != "notes"})


def tune_rows(job: TuningJob, progress: Progress) -> TuningResult:
    """Measure the base, train the new rows, measure them, and write them unless they got worse."""
    if not job.change.pieces:
        return TuningResult(notes=("Nothing was tuned: every token keeps its rows from the base.",))
    processes = current_processes()
    try:
        with processes.using(job.threads):
            return _tune(job, processes, progress)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"Tuning ran out of memory on {processes.device}. Lower tune.batch_tokens; "
            "if the model itself doesn't fit there, set ACCELERATE_USE_CPU=true."
        ) from error


def _tune(job: TuningJob, processes: Processes, progress: Progress) -> TuningResult:
    notes = []
    if not (passages := sample_passages(job.held_out, job.shares)):
        passages = sample_passages(job.texts, job.shares)
        notes.append("No text was held out, so the bits per byte are of text that was tuned on.")
    if not passages:
        return TuningResult(notes=("Nothing was tuned: there is no running text to tune on.",))
    size = sum(len(passage.encode()) for passage in passages)
    encode, encode_old = DocumentEncoder(job.change.tokenizer), DocumentEncoder(job.old_tokenizer)

    with progress.stage("measuring the base"):
        model = load_frozen(job.base, processes.device)
        base = total_bits(model, encode_old(passages), encode_old.start) / size
        del model  # so that two are never held at once
    with progress.stage("preparing to tune"):
        model = load_frozen(str(job.folder), processes.device)
        if not (task := _gradient_task(job, encode, context_length(model), processes.device)):
            return TuningResult(notes=("Nothing was tuned: there is no running text to tune on.",))
        mean = total_bits(model, encode(passages), encode.start) / size
    new = NewRows(model, job.tensors, task.ids)
    rows, effort = _train(job, processes, task, new, progress)
    with progress.stage("measuring the tuned rows"):
        new.put(rows)
        tuned = total_bits(model, encode(passages), encode.start) / size

    if tuned <= mean * (1 + NOISE):
        _write(job, new, rows)
        if tuned >= mean:
            notes.append("Tuning didn't lower the bits per byte. Give it more time or more text.")
    else:
        notes.append(
            f"Tuning raised the bits per byte from {mean:.3f} to {tuned:.3f}, so the mean rows "
            "were kept. Give it more text."
        )
        tuned = mean
    blocks = effort.steps * task.blocks_per_step * processes.size
    if (passes := blocks // len(task.blocks.ids)) >= MANY_PASSES:
        notes.append(f"Tuning read its text {passes} times over. More text would help it more.")
    return TuningResult(
        steps=effort.steps,
        tokens=blocks * (task.blocks.ids.shape[1] - 1),
        seconds=round(effort.seconds, 1),
        device=processes.device.type,
        processes=processes.size,
        resumed_step=effort.resumed_step,
        measured_bytes=size,
        base_bits_per_byte=base,
        mean_bits_per_byte=mean,
        tuned_bits_per_byte=tuned,
        notes=tuple(notes),
    )


def _gradient_task(
    job: TuningJob, encode: DocumentEncoder, context: int, device: torch.device
) -> GradientTask | None:
    tokens = job.config.batch_tokens or (256 if device.type == "cpu" else 2048)
    length = min(tokens // 4, 256, context)
    blocks = cut_blocks(job.texts, job.shares, encode, job.change.pieces.keys(), length)
    if not blocks:
        return None
    # From a special token's absence, tuning could only learn never to write it.
    specials = {token.id for token in job.change.tokenizer.spec.added_tokens if token.special}
    absent = specials - set(np.unique(blocks.ids).tolist())
    if not (ids := sorted(job.change.pieces.keys() - absent)):
        return None
    return GradientTask(job.folder, job.tensors, ids, blocks, tokens // length, job.threads)


def _train(
    job: TuningJob, processes: Processes, task: GradientTask, new: NewRows, progress: Progress
) -> tuple[list[torch.Tensor], Effort]:
    families = TokenFamilies([job.change.pieces[id] for id in task.ids], processes.device)
    start = new.read()
    optimizers = [
        Optimizer(rows, table.spread(), families)
        for rows, table in zip(start, new.tables, strict=True)
    ]
    state = {
        f"{index}.{name}": tensor
        for index, optimizer in enumerate(optimizers)
        for name, tensor in optimizer.state.items()
    }
    digest = hashlib.sha256(
        repr((job.base, job.config, task.ids, task.blocks_per_step, processes.size)).encode()
    )
    digest.update(task.blocks.ids.data)
    digest.update(task.blocks.chances.data)
    for rows in start:
        digest.update(rows.cpu().numpy().data)
    checkpoint = Checkpoint(job.saved, digest.hexdigest()[:32], state)
    effort = run_steps(processes, task, new, optimizers, checkpoint, job.config, progress)
    return [optimizer.average for optimizer in optimizers], effort


def _write(job: TuningJob, new: NewRows, rows: list[torch.Tensor]) -> None:
    for table, each in zip(new.tables, rows, strict=True):
        shaped = each.view(-1, *table.weight.shape[1:]).cpu().numpy()
        for tensor in table.stored:
            write_rows(job.folder, tensor, new.ids.tolist(), shaped)
