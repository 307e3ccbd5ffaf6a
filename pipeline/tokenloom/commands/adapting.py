"""The stages that `extend`, `prune` and `transplant` share: all but making the new vocabulary."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tokenloom.adapt.corpus import Corpus, open_corpus
from tokenloom.adapt.folder import describe_folder, stop_ids, write_id_map
from tokenloom.adapt.source import Made, Source, open_source, write_source
from tokenloom.adapt.tuning import Tuned, TuningJob, check_tunable, tune_rows
from tokenloom.adapt.verifying import Findings, expectations, verify_adapted
from tokenloom.adapt.weights import ModelPlan, WrittenModel, plan_model, verify_model, write_model
from tokenloom.commands.counting import Inputs, check_inputs, obtain_counts, open_given
from tokenloom.commands.run import Run
from tokenloom.config.commands import AdaptConfig, TuneConfig
from tokenloom.config.schema import CorpusConfig, MixConfig
from tokenloom.config.stored import stored_config
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.errors import UserError
from tokenloom.protocol.specials import IMPLICIT_UNK
from tokenloom.runtime.budget import Budget, plan_budget, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.workspace import Workspace
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.layout import require_subwords
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.pipeline import TextPipeline, named_splits, pipeline_of
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.views.adaptation import Adaptation


@dataclass(frozen=True)
class Base:
    files: Files | None
    """None for a tokenizer that was given as a Python object."""
    source: Source
    """With every id in its model's vocabulary."""
    model: ModelPlan | None

    @property
    def tokenizer(self) -> Pretrained:
        return self.source.tokenizer


def tuning_of(config: AdaptConfig) -> TuneConfig | None:
    tune: TuneConfig | None = getattr(config, "tune", None)
    return tune if tune and (tune.minutes or tune.steps) else None


def has_text(config: AdaptConfig) -> bool:
    return bool(config.counts or config.corpus.path or config.corpus.sources)


def require_text(config: AdaptConfig, needing: str) -> None:
    if not has_text(config):
        raise UserError(
            f"{needing} needs text, and there is no default. Set corpus.path or counts."
        )


def check_out(config: AdaptConfig, target: Path) -> None:
    for key in ("base", "tokenizer"):
        name = getattr(config, key, None)
        if name and (folder := Files(name).folder) and target.is_relative_to(folder.resolve()):
            raise UserError(
                f"out would be {target}, which would change {key}={name}. That is never changed: "
                "choose an out outside it."
            )


def check_keys(config: AdaptConfig, run: Run) -> None:
    check_out(config, run.target)
    if tuning_of(config):
        require_text(config, "Tuning")
    if (config.corpus, config.mix) != (CorpusConfig(), MixConfig()):
        require_text(config, "A corpus or mix key")
    if not config.weights and (tuning_of(config) or config.pad_to_multiple_of):
        key = "tune" if tuning_of(config) else "pad_to_multiple_of"
        raise UserError(f"{key} is for the weights, and weights=false leaves them out. Keep one.")


def open_named(run: Run, name: str, tokenizer: Pretrained) -> Base:
    """A tokenizer alone, without its model."""
    require_subwords(tokenizer.spec)
    files = None if name in run.loaded else Files(name)
    spec = with_every_id(tokenizer.spec)
    whole = replace(tokenizer, spec=spec, size=spec.model.size)
    return Base(files, open_source(whole, files), None)


def open_base(config: AdaptConfig, run: Run) -> Base:
    assert run.base is not None
    base = open_named(run, config.base, run.base)
    if not config.weights:
        return base
    if not base.files:
        raise UserError(
            "A loaded tokenizer has no weights. Give the model's folder or id as base, or pass "
            "weights=false."
        )
    model = plan_model(base.files, run.base)
    if tuning_of(config):
        check_tunable(model.config)
    return replace(base, model=model)


def plan_inputs(
    config: AdaptConfig, run: Run, counted_as: Pretrained | None, remedy: str = ""
) -> Inputs | None:
    """Without a tokenizer to be `counted_as`, only the samples matter, so any quick split does."""
    if not has_text(config):
        return None
    given = open_given(config)
    if counted_as:
        pipeline, cut = pipeline_of(counted_as.spec), {IMPLICIT_UNK, *counted_as.spec.added_texts}
    else:
        quick = TextPipeline("none", (), "gpt2", named_splits("gpt2"))
        pipeline, cut = given[0].pipeline if given else quick, set()
    remedy = remedy or f"Count it with: tokenloom count base={config.base}"
    return check_inputs(config, run, given, pipeline, tuple(sorted(cut)), remedy)


def read_corpus(
    config: AdaptConfig, inputs: Inputs | None, run: Run, workspace: Workspace, budget: Budget
) -> Corpus | None:
    if not inputs:
        return None
    sampled = RUNNING_TEXT_BYTES if tuning_of(config) else HELD_OUT_BYTES
    counts, resumed = obtain_counts(inputs, run.sweep or workspace, budget, run.progress, sampled)
    with run.progress.stage("Preparing words"):
        return open_corpus(counts, config, resumed)


def write_model_folder(
    command: str,
    config: AdaptConfig,
    run: Run,
    workspace: Workspace,
    child: Child,
    base: Base,
    corpus: Corpus | None,
    made: Made,
    cautions: Sequence[str] = (),
) -> Adaptation:
    progress = run.progress
    release_memory()

    built = workspace.scratch / "model"
    built.mkdir()
    write_source(built, made.source)
    if command != "extend":
        write_id_map(built, made.change, base.tokenizer.size)
    written = None
    if base.model:
        written = write_model(
            base.model,
            made.change,
            built,
            pad_to_multiple_of=config.pad_to_multiple_of,
            progress=progress,
        )
    with progress.stage("Verifying"):  # before tuning, which changes only rows
        adapted = expectations(made, base.tokenizer, base.files.name if base.files else None)
        found = child.call(verify_adapted, built, adapted, corpus.measured if corpus else {})
    tuned = None
    if written and corpus and (tune := tuning_of(config)):
        workspace.worth_keeping = True
        texts, held_out = corpus.for_tuning()
        job = TuningJob(
            folder=built,
            base=config.base,
            change=made.change,
            old_tokenizer=base.tokenizer,
            texts=texts,
            shares={group: corpus.shares[group] for group in texts},
            held_out=held_out,
            config=tune,
            saved=workspace.saved,
            threads=plan_budget(config.threads, None).threads,
            tensors=written.tensors,
        )
        tuned = tune_rows(job, progress)
    if written:
        verify_model(built)

    notes = [*cautions, *made.change.notes, *found.notes]
    notes += [note for stage in (written, tuned) if stage for note in stage.notes]
    facts = _facts(command, base, made, corpus, found, written, tuned)
    facts |= {
        "stop_ids": stop_ids(built, made.change),
        "notes": notes,
        "seconds": progress.seconds,
    }
    manifest = describe_folder(built, made.change, stored_config(config), facts)
    workspace.commit(built, "model", overwrite=config.overwrite)
    return Adaptation(run.target, manifest)


def _facts(
    command: str,
    base: Base,
    made: Made,
    corpus: Corpus | None,
    found: Findings,
    written: WrittenModel | None,
    tuned: Tuned | None,
) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "command": command,
        "model": made.change.tokenizer.spec["model"]["type"].lower(),
        "vocab_size_before": base.tokenizer.size,
        "vocab_size": made.change.tokenizer.size,
        "groups": {},
        "weights": None,
        "tuning": tuned and {k: v for k, v in asdict(tuned).items() if k != "notes"},
        "checks": found.checks + ["weights"] * bool(written),
    }
    if corpus:
        facts |= corpus.described(found.before, found.after)
    if written and base.model:
        facts["weights"] = {
            "architecture": type(base.model.skeleton.model).__name__,
            "tensors": [tensor.name for tensor in written.tensors],
            **{k: v for k, v in vars(written).items() if k.endswith(("_before", "_after"))},
        }
    return facts
