"""The stages of adapting that run the model: measuring it, and tuning its new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.adapt.change import TokenTensor
from tokenloom.adapt.corpus import CountedCorpus
from tokenloom.config.adapting import TuneConfig
from tokenloom.errors import UserError
from tokenloom.folder.manifest import TuningRecord
from tokenloom.folder.model_manifest import EffectRecord
from tokenloom.modelling.encoding import Reader
from tokenloom.modelling.passages import MeasuredText
from tokenloom.runtime.progress import Progress


@dataclass(frozen=True)
class ModelResult:
    effect: EffectRecord | None = None
    tuning: TuningRecord | None = None
    notes: tuple[str, ...] = ()
    tuned_ids: Sequence[int] = ()
    untuned: EffectRecord | None = None
    """The effect with the rows that tuning started from."""


@dataclass(frozen=True)
class RowsToTune:
    pieces: Mapping[int, tuple[int, ...]]
    """From each id to the old ids of its text."""
    tensors: Sequence[TokenTensor]
    config: TuneConfig
    saved: Path
    earlier_steps: int = 0
    terms: Sequence[str] = ()


def measure_model(
    base: Reader, new: Reader, text: MeasuredText, threads: int, progress: Progress
) -> ModelResult:
    """Compare two models. One that can't be run here gets a note instead."""
    from tokenloom.modelling.effect import Gauge, NotMeasured
    from tokenloom.modelling.processes import current_processes

    with current_processes().using(threads), progress.stage("Measuring the model"):
        try:
            return ModelResult(Gauge(base, new, text).measure())
        except NotMeasured as reason:
            return ModelResult(notes=(f"The model was not measured, because {reason}.",))


def tune_model(
    base: Reader,
    new: Reader,
    corpus: CountedCorpus,
    rows: RowsToTune,
    threads: int,
    progress: Progress,
) -> ModelResult:
    """Tune the rows in the folder of `new`, and measure it against `base` before and after."""
    from tokenloom.modelling.effect import Gauge, NotMeasured, OtherKind
    from tokenloom.modelling.processes import current_processes
    from tokenloom.modelling.tuning import TuningJob, tune_rows

    texts, held_out = corpus.for_tuning()
    shares = {group: corpus.shares[group] for group in texts}
    text = MeasuredText(held_out, shares, "held-out", rows.terms)
    if not any(map(any, held_out.values())):
        text = MeasuredText(texts, shares, "training", rows.terms)
    job = TuningJob(
        model=new,
        teacher=base,
        pieces=rows.pieces,
        tensors=rows.tensors,
        texts=texts,
        shares=shares,
        config=rows.config,
        saved=rows.saved,
        threads=threads,
        earlier_steps=rows.earlier_steps,
    )
    with current_processes().using(threads):
        try:
            with progress.stage("Measuring the model"):
                gauge = Gauge(base, new, text)
        except NotMeasured as reason:
            remedy = "Adapt it without the tune keys; tokenloom tune can train the rows elsewhere."
            if isinstance(reason, OtherKind):
                remedy = "Set against to the model that this one was made from."
            raise UserError(f"The model can't be tuned, because {reason}.\n{remedy}") from reason
        tuned = tune_rows(job, gauge, progress)
    return ModelResult(tuned.effect, tuned.record, tuned.notes, tuned.ids, tuned.untuned)
