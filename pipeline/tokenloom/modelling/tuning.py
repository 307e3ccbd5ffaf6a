"""Train a model's new embedding rows, and nothing else. This imports torch."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.weights.rows import read_token_rows, write_rows
from tokenloom.config.adapting import TuneConfig
from tokenloom.errors import UserError
from tokenloom.folder.manifest import TuningRecord
from tokenloom.folder.model_manifest import EffectRecord
from tokenloom.modelling.effect import Gauge, loss_of
from tokenloom.modelling.encoding import DocumentEncoder, Reader
from tokenloom.modelling.frozen import ModelKind, context_length, parsed_config_of
from tokenloom.modelling.matching import StateMatching
from tokenloom.modelling.new_rows import NewRows
from tokenloom.modelling.next_token import NextToken, cut_blocks, needed_outputs
from tokenloom.modelling.optimizer import Optimizer, TokenFamilies
from tokenloom.modelling.passages import Texts
from tokenloom.modelling.processes import Processes, current_processes
from tokenloom.modelling.snippets import find_snippets
from tokenloom.modelling.tuning_loop import Checkpoint, Effort, GradientTask, Lesson, run_steps
from tokenloom.runtime.progress import Progress

# A sample of seconds can't tell rows apart that differ by less.
NOISE = 0.01
MANY_PASSES = 4
_LOSSES = {
    "causal": "the bits per byte",
    "seq2seq": "the change in bits per byte",
    "embedder": "the loss in cosine",
    "classifier": "the change in probabilities",
    "tagger": "the change in probabilities",
}


@dataclass(frozen=True)
class TuningJob:
    """What tuning is given."""

    model: Reader
    """A folder whose rows for `pieces` are to be tuned, in place."""
    teacher: Reader
    pieces: Mapping[int, tuple[int, ...]]
    """From each id to tune to the teacher's ids for its text."""
    tensors: Sequence[TokenTensor]
    texts: Texts
    """Documents to train on."""
    shares: Mapping[str, float]
    """Each group's share of the bytes."""
    config: TuneConfig
    saved: Path
    """For checkpoints: a folder that outlives a kill."""
    threads: int
    earlier_steps: int = 0


@dataclass(frozen=True)
class TuningResult:
    record: TuningRecord
    effect: EffectRecord
    """With the rows that the folder is left with."""
    notes: tuple[str, ...]
    """Warnings, for the summary."""
    ids: Sequence[int] = ()
    """Those whose rows it changed."""
    untuned: EffectRecord | None = None


def tune_rows(job: TuningJob, gauge: Gauge, progress: Progress) -> TuningResult:
    """Measure the rows, train them, measure them again, and put them back if they got worse."""
    processes = current_processes()
    try:
        return _tune(job, gauge, processes, progress)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"Tuning ran out of memory on {processes.device}. Lower tune.batch_tokens; "
            "if the model itself doesn't fit there, set ACCELERATE_USE_CPU=true."
        ) from error


def _tune(job: TuningJob, gauge: Gauge, processes: Processes, progress: Progress) -> TuningResult:
    with progress.stage("Measuring the model"):
        untuned = gauge.measure()
    with progress.stage("Preparing to tune"):
        task = _gradient_task(job, gauge.kind, processes.device) if job.pieces else None
    if not task:
        why = "there is no running text with the new tokens to tune on"
        specials = {token.id for token in job.model.tokenizer.spec.added_tokens if token.special}
        if job.pieces.keys() <= specials:
            why = "only special tokens are new, and those need training with the whole model"
        why = why if job.pieces else "every token keeps its rows from the base"
        record = _record(Effort(0, 0.0, 0), 0, untuned, untuned, processes)
        return TuningResult(record, untuned, (f"Nothing was tuned: {why}.",))

    first, rows, effort = _train(job, processes, task, progress)
    _write(task, rows)
    with progress.stage("Measuring the model"):
        effect, ids, notes = gauge.measure(), task.ids, []
    before, after, name = loss_of(untuned), loss_of(effect), _LOSSES[effect["task"]]
    if after > before * (1 + NOISE):
        _write(task, first)
        effect, ids = untuned, []
        notes.append(
            f"Tuning raised {name} from {before:.3g} to {after:.3g}, so the "
            f"{'earlier' if job.earlier_steps else 'mean'} rows were kept. Give it more text."
        )
    elif after >= before and effect["changed"]:
        notes.append(f"Tuning didn't lower {name}. Give it more time or more text.")
    if effect["text"] == "training":
        notes.append("No text was held out, so the figures are of text that was tuned on.")
    batches = effort.steps * processes.size
    if (passes := int(batches / task.lesson.steps_per_pass)) >= MANY_PASSES:
        notes.append(f"Tuning read its text {passes} times over. More text would help it more.")
    record = _record(effort, batches * task.lesson.tokens_per_step, untuned, effect, processes)
    return TuningResult(record, effect, tuple(notes), ids, untuned)


def _record(
    effort: Effort,
    tokens: int,
    untuned: EffectRecord,
    tuned: EffectRecord,
    processes: Processes,
) -> TuningRecord:
    in_bits = effort.steps and tuned["measure"] == "bits_per_byte"
    return {
        "steps": effort.steps,
        "tokens": tokens,
        "seconds": round(effort.seconds, 1),
        "device": processes.device.type,
        "processes": processes.size,
        "resumed_step": effort.resumed_step,
        "measured_bytes": tuned["bytes"],
        "base_bits_per_byte": tuned["before"] if in_bits else None,
        "mean_bits_per_byte": untuned["after"] if in_bits else None,
        "tuned_bits_per_byte": tuned["after"] if in_bits else None,
    }


def _gradient_task(job: TuningJob, kind: ModelKind, device: torch.device) -> GradientTask | None:
    tokens = job.config.batch_tokens or (256 if device.type == "cpu" else 2048)
    encode, spec = DocumentEncoder(job.model), job.model.tokenizer.spec
    specials = {token.id for token in spec.added_tokens if token.special}
    lesson: Lesson
    if kind.task == "causal":
        length = min(tokens // 4, 256, context_length(parsed_config_of(job.model.name)))
        if not (blocks := cut_blocks(job.texts, job.shares, encode, job.pieces.keys(), length)):
            return None
        # From a special token's absence, tuning could only learn never to write it.
        ids = sorted(job.pieces.keys() - (specials - set(np.unique(blocks.ids).tolist())))
        lesson = NextToken(blocks, tokens // length, needed_outputs(blocks, ids))
    else:
        wanted = {index: spec.tokens[index].data for index in sorted(job.pieces.keys() - specials)}
        if not (snippets := find_snippets(job.texts, job.shares, encode, wanted)):
            return None
        ids, lesson = list(wanted), StateMatching(kind, job.teacher, job.model, snippets, tokens)
    folder = Path(job.model.name)
    return (
        GradientTask(folder, job.tensors, ids, lesson, job.earlier_steps, job.threads)
        if ids
        else None
    )


def _train(
    job: TuningJob, processes: Processes, task: GradientTask, progress: Progress
) -> tuple[dict[TokenTensor, np.ndarray], dict[TokenTensor, np.ndarray], Effort]:
    """The rows of each stored tensor before and after, and how long it took."""
    with progress.stage("Preparing to tune"):
        new = task.open(processes)
    first = {
        tensor: read_token_rows(task.folder, tensor, task.ids)
        for table in new.tables
        for tensor in table.stored
    }
    # The loaded model may hold them rounded.
    start = [first[table.stored[0]].reshape(len(task.ids), -1) for table in new.tables]
    families = TokenFamilies([job.pieces[index] for index in task.ids], processes.device)
    optimizers = [
        Optimizer(torch.tensor(rows, device=processes.device), table.spread(), families)
        for rows, table in zip(start, new.tables, strict=True)
    ]
    state = {
        f"{index}.{name}": tensor
        for index, optimizer in enumerate(optimizers)
        for name, tensor in optimizer.state.items()
    }
    settings = job.teacher.name, job.config, task.ids, task.earlier_steps, processes.size
    digest = hashlib.sha256(repr(settings).encode())
    for part in (*task.lesson.contents(), *(rows.tobytes() for rows in start)):
        digest.update(part)
    checkpoint = Checkpoint(job.saved, digest.hexdigest()[:32], state)
    effort = run_steps(processes, task, new, optimizers, checkpoint, job.config, progress)
    return first, _by_tensor(new, optimizers), effort


def _by_tensor(new: NewRows, optimizers: Sequence[Optimizer]) -> dict[TokenTensor, np.ndarray]:
    return {
        tensor: optimizer.average.cpu().numpy()
        for table, optimizer in zip(new.tables, optimizers, strict=True)
        for tensor in table.stored
    }


def _write(task: GradientTask, rows: Mapping[TokenTensor, np.ndarray]) -> None:
    for tensor, each in rows.items():
        write_rows(task.folder, tensor, task.ids, each)
