"""Measure the base, train the new rows, measure them, and write them."""

import hashlib

import numpy as np
import torch

from tokenloom.adapt.tuning.checkpoint import Checkpoint
from tokenloom.adapt.tuning.job import Tuned, TuningJob
from tokenloom.adapt.tuning.model import context_length, load_frozen, total_bits
from tokenloom.adapt.tuning.optimizer import Kinship, Optimizer
from tokenloom.adapt.tuning.rows import NewRows
from tokenloom.adapt.tuning.steps import Spent, Task, lead
from tokenloom.adapt.tuning.team import Team, current_team
from tokenloom.adapt.tuning.text import Encoder, cut_blocks, sample_passages
from tokenloom.adapt.weights import write_rows
from tokenloom.errors import UserError
from tokenloom.runtime.progress import Progress

# A sample this small can't tell rows apart that differ by less.
NOISE = 0.01
MANY_PASSES = 4


def tune(job: TuningJob, progress: Progress) -> Tuned:
    if not job.change.pieces:
        return Tuned(notes=("Nothing was tuned: every token keeps its rows from the base.",))
    team = current_team()
    try:
        with team.using(job.threads):
            return _tune(job, team, progress)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"Tuning ran out of memory on {team.device}. Lower tune.batch_tokens; "
            "if the model itself doesn't fit there, set ACCELERATE_USE_CPU=true."
        ) from error


def _tune(job: TuningJob, team: Team, progress: Progress) -> Tuned:
    notes = []
    if not (passages := sample_passages(job.held_out, job.shares)):
        passages = sample_passages(job.texts, job.shares)
        notes.append("No text was held out, so the bits per byte are of text that was tuned on.")
    if not passages:
        return Tuned(notes=("Nothing was tuned: there is no running text to tune on.",))
    size = sum(len(passage.encode()) for passage in passages)
    encode, encode_old = Encoder(job.change.tokenizer), Encoder(job.old_tokenizer)

    with progress.stage("measuring the base"):
        model = load_frozen(job.base, team.device)
        base = total_bits(model, encode_old(passages), encode_old.start) / size
        del model  # so that two are never held at once
    with progress.stage("preparing to tune"):
        model = load_frozen(str(job.folder), team.device)
        if not (task := _plan(job, encode, context_length(model), team.device)):
            return Tuned(notes=("Nothing was tuned: there is no running text to tune on.",))
        mean = total_bits(model, encode(passages), encode.start) / size
    new = NewRows(model, job.tensors, task.ids)
    rows, spent = _train(job, team, task, new, progress)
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
    blocks = spent.steps * task.blocks_per_step * team.size
    if (passes := blocks // len(task.blocks.ids)) >= MANY_PASSES:
        notes.append(f"Tuning read its text {passes} times over. More text would help it more.")
    return Tuned(
        steps=spent.steps,
        tokens=blocks * (task.blocks.ids.shape[1] - 1),
        seconds=round(spent.seconds, 1),
        device=team.device.type,
        processes=team.size,
        resumed_step=spent.resumed_step,
        measured_bytes=size,
        base_bits_per_byte=base,
        mean_bits_per_byte=mean,
        tuned_bits_per_byte=tuned,
        notes=tuple(notes),
    )


def _plan(job: TuningJob, encode: Encoder, context: int, device: torch.device) -> Task | None:
    tokens = job.config.batch_tokens or (256 if device.type == "cpu" else 2048)
    length = min(tokens // 4, 256, context)
    blocks = cut_blocks(job.texts, job.shares, encode, job.change.pieces.keys(), length)
    if not blocks:
        return None
    # From a special token's absence, tuning could only learn never to write it.
    specials = {each["id"] for each in job.change.tokenizer.spec["added_tokens"] if each["special"]}
    absent = specials - set(np.unique(blocks.ids).tolist())
    if not (ids := sorted(job.change.pieces.keys() - absent)):
        return None
    return Task(job.folder, job.tensors, ids, blocks, tokens // length, job.threads)


def _train(
    job: TuningJob, team: Team, task: Task, new: NewRows, progress: Progress
) -> tuple[list[torch.Tensor], Spent]:
    kinship = Kinship([job.change.pieces[id] for id in task.ids], team.device)
    start = new.read()
    optimizers = [
        Optimizer(rows, table.spread(), kinship)
        for rows, table in zip(start, new.tables, strict=True)
    ]
    state = {
        f"{index}.{name}": tensor
        for index, optimizer in enumerate(optimizers)
        for name, tensor in optimizer.state.items()
    }
    digest = hashlib.sha256(
        repr((job.base, job.config, task.ids, task.blocks_per_step, team.size)).encode()
    )
    digest.update(task.blocks.ids.data)
    digest.update(task.blocks.chances.data)
    for rows in start:
        digest.update(rows.cpu().numpy().data)
    checkpoint = Checkpoint(job.saved, digest.hexdigest()[:32], state)
    spent = lead(team, task, new, optimizers, checkpoint, job.config, progress)
    return [optimizer.average for optimizer in optimizers], spent


def _write(job: TuningJob, new: NewRows, rows: list[torch.Tensor]) -> None:
    for table, each in zip(new.tables, rows, strict=True):
        shaped = each.view(-1, *table.weight.shape[1:]).cpu().numpy()
        for tensor in table.stored:
            write_rows(job.folder, tensor, new.ids.tolist(), shaped)
