"""The stages that the commands which adapt a model share: all but making the new vocabulary."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tokenloom.adapt.change import Change, write_id_map
from tokenloom.adapt.corpus import CountedCorpus, open_corpus
from tokenloom.adapt.history import RowHistory, read_history
from tokenloom.adapt.trial import Trial
from tokenloom.adapt.weights.model import AdaptableModel, open_model
from tokenloom.adapt.weights.writer import WrittenModel, verify_model, write_model
from tokenloom.commands.counting import Inputs, check_inputs, obtain_counts, open_given_counts
from tokenloom.commands.model_stages import ModelResult, RowsToTune, measure_model, tune_model
from tokenloom.commands.run import Run
from tokenloom.config.adapting import AdaptConfig, TuneConfig
from tokenloom.config.files import stored_config
from tokenloom.config.schema import CorpusConfig, MixConfig
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.errors import UserError
from tokenloom.folder.card import adapted_card
from tokenloom.folder.configured import ConfiguredTokenizer, with_settings, write_configured
from tokenloom.folder.manifest import ReadingRecord
from tokenloom.folder.model_manifest import ModelManifest
from tokenloom.folder.verify import AdaptedFrom, Expected, Verified, classes_of, verify
from tokenloom.folder.writer import finish_folder
from tokenloom.modelling.encoding import Reader
from tokenloom.modelling.launch import require_libraries
from tokenloom.modelling.passages import MeasuredText
from tokenloom.pretrained.config import CONFIG, generation_stop_ids
from tokenloom.protocol.specials import IMPLICIT_UNK
from tokenloom.runtime.budget import Budget, plan_budget, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.workspace import Workspace
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.pipeline import TextPipeline, named_splits, pipeline_of
from tokenloom.views.summary import AdaptationSummary


@dataclass(frozen=True)
class Base:
    """The pretrained tokenizer and model that a command starts from."""

    name: str | None
    """Its folder or Hub id. None for a tokenizer that was given as a Python object."""
    tokenizer: ConfiguredTokenizer
    model: AdaptableModel | None
    """None with `weights=false`."""
    history: RowHistory


@dataclass(frozen=True)
class Comparison:
    """What a command has to say about measuring and tuning, beyond its `Change`."""

    terms: Sequence[str] = ()
    """The user's terms, which a corpus may lack."""
    trial: Trial | None = None
    """Measured in place of the folder, where the folder has learned from nearly all the text."""
    teacher: Reader | None = None
    """In place of the base."""
    pieces: Mapping[int, tuple[int, ...]] | None = None
    """The rows to tune, in place of those that the change makes."""


@dataclass(frozen=True)
class AdaptationRun:
    """A run of one of these commands that is past its checks, and has its workspace."""

    command: str
    config: AdaptConfig
    run: Run
    workspace: Workspace
    budget: Budget


def tuning_of(config: AdaptConfig) -> TuneConfig | None:
    """The `tune` keys, if they ask for tuning."""
    tune: TuneConfig | None = getattr(config, "tune", None)
    return tune if tune and (tune.minutes or tune.steps) else None


def has_text(config: AdaptConfig) -> bool:
    return bool(config.counts or config.corpus.path or config.corpus.sources)


def require_text(config: AdaptConfig, needing: str) -> None:
    if not has_text(config):
        raise UserError(
            f"{needing} needs text, and there is no default. Set corpus.path or counts."
        )


def check_keys(config: AdaptConfig, run: Run) -> None:
    """Refuse keys that contradict each other, and an `out` inside an input."""
    target = run.target
    for key in ("base", "tokenizer", "against", "tokens_from"):
        name = getattr(config, key, None)
        if name and (folder := Files(name).folder) and target.is_relative_to(folder.resolve()):
            raise UserError(
                f"out would be {target}, which would change {key}={name}. That is never changed: "
                "choose an out outside it."
            )
    if tuning_of(config):
        require_text(config, "Tuning")
    if (config.corpus, config.mix) != (CorpusConfig(), MixConfig()):
        require_text(config, "A corpus or mix key")
    if not config.weights and (tuning_of(config) or config.pad_to_multiple_of):
        key = "tune" if tuning_of(config) else "pad_to_multiple_of"
        raise UserError(f"{key} is for the weights, and weights=false leaves them out. Keep one.")


def holds_model(name: str, run: Run) -> bool:
    return name not in run.loaded and CONFIG in Files(name).names()


def open_base(config: AdaptConfig, run: Run) -> Base:
    """Read the base's settings and its model's configs. No weights are downloaded yet."""
    assert run.base is not None
    files = None if config.base in run.loaded else Files(config.base)
    tokenizer = with_settings(run.base, files)
    history = read_history(files, tokenizer.size)
    if not config.weights:
        return Base(config.base if files else None, tokenizer, None, history)
    if not files:
        raise UserError(
            "A loaded tokenizer has no weights. Give the model's folder or id as base, or pass "
            "weights=false."
        )
    model = open_model(files, run.base)
    if config.pad_to_multiple_of and model.first_control_id is not None:
        raise UserError(
            f"{config.base} would take padding for timestamps. Leave pad_to_multiple_of out."
        )
    if tuning_of(config):
        require_libraries()
        from tokenloom.modelling.frozen import require_tunable

        require_tunable(files)
    return Base(config.base, tokenizer, model, history)


def check_corpus(
    config: AdaptConfig, run: Run, counted_by: LoadedTokenizer | None, remedy: str = ""
) -> Inputs | None:
    """Check the corpus or the counts, if there are any, for counting with `counted_by`.

    Without such a tokenizer only the samples matter, so any quick split does.
    """
    if not has_text(config):
        return None
    given = open_given_counts(config)
    if counted_by:
        pipeline, cut = pipeline_of(counted_by.spec), {IMPLICIT_UNK, *counted_by.spec.added_texts}
    else:
        quick = TextPipeline("none", (), "gpt2", named_splits("gpt2"))
        pipeline, cut = given[0].pipeline if given else quick, set()
    remedy = remedy or f"Count it with: tokenloom count base={config.base}"
    return check_inputs(config, run, given, pipeline, tuple(sorted(cut)), remedy)


@contextmanager
def start_adapting(
    command: str, config: AdaptConfig, run: Run, inputs: Inputs | None
) -> Iterator[AdaptationRun]:
    """End the checks and begin the long work."""
    budget = plan_budget(config.threads, config.memory)
    with run.start((config, inputs and inputs.identity), budget) as workspace:
        config = replace(config, corpus=inputs.corpus) if inputs else config
        yield AdaptationRun(command, config, run, workspace, budget)


def read_corpus(inputs: Inputs, job: AdaptationRun) -> CountedCorpus:
    """Count the corpus, or open its counts, and hold text out to measure on."""
    progress, counts_home = job.run.progress, job.run.sweep or job.workspace
    sample_bytes = RUNNING_TEXT_BYTES if tuning_of(job.config) else HELD_OUT_BYTES
    counts, resumed = obtain_counts(inputs, counts_home, job.budget, progress, sample_bytes)
    with progress.stage("Preparing words"):
        return open_corpus(counts, job.config, resumed)


def write_model_folder(
    base: Base,
    change: Change,
    corpus: CountedCorpus | None,
    job: AdaptationRun,
    verifier: Child,
    comparison: Comparison = Comparison(),
) -> AdaptationSummary:
    """Write the tokenizer and the weights, verify, tune and measure them, and add the card."""
    config, progress, tokenizer = job.config, job.run.progress, change.tokenizer
    release_memory()
    folder = job.workspace.scratch / "model"
    folder.mkdir()

    write_configured(folder, tokenizer)
    stayed = sum(new == old for new, old in change.kept.items()) == base.tokenizer.size
    if moved := job.command in ("prune", "transplant") or not stayed:
        write_id_map(folder, change, base.tokenizer.size)
    written, ran, history = None, ModelResult(), base.history.after(change)
    if base.model:
        multiple = config.pad_to_multiple_of
        written = write_model(
            base.model, change, folder, pad_to_multiple_of=multiple, progress=progress
        )
    with progress.stage("Verifying"):  # before tuning, which changes only rows
        texts = corpus.test_texts if corpus else {}
        verified: Verified = verifier.call(verify, folder, _expected(base, change), texts)
    if written:
        verify_model(folder)
        ran = _run_model(
            Reader(str(folder), tokenizer), base, change, corpus, written, job, comparison
        )
    if ran.tuning:
        history = history.tuned(ran.tuned_ids, ran.tuning["steps"])
    if job.command == "transplant":
        local = Files(config.base).folder if base.name else None
        # `tune` may run in another directory, where the same name means another model.
        name = str(local.resolve()) if local else base.name
        history = replace(history, original=history.original or name)
    groups = corpus.groups(verified) if corpus else {}
    if comparison.trial:
        groups = comparison.trial.with_its_figures(groups, base.tokenizer.spec)

    notes = [note for part in (change, verified, written, ran) if part for note in part.notes]
    if job.command != "transplant":
        notes += base.history.losses(base.tokenizer.spec, change)
    reading = corpus.reading() if corpus else ReadingRecord()
    manifest: ModelManifest = {
        "command": job.command,
        "model": tokenizer.spec.model.kind.lower(),
        "vocab_size_before": base.tokenizer.size,
        "vocab_size": tokenizer.size,
        "groups": groups,
        "weights": written.record if written else None,
        "effect": ran.effect if config.measure else None,
        "effect_before_tuning": ran.untuned if config.measure else None,
        "tuning": ran.tuning,
        "checks": [*verified.checks, "weights"] if written else verified.checks,
        **reading,
        "stop_ids": generation_stop_ids(Files(str(folder))) or change.stop_ids(base.tokenizer),
        "notes": notes,
        "seconds": progress.seconds,
        "new_ids": sorted(history.new),
        "new_rows": history.record(made=len(change.pieces), tuned=len(ran.tuned_ids)),
        "trial_groups": list(comparison.trial.texts) if comparison.trial else [],
        "moved_ids": moved,
    }
    stored = stored_config(config)
    card = adapted_card(tokenizer, stored, manifest, Files(base.name) if base.name else None)
    finish_folder(folder, "model", stored, card, manifest)
    job.workspace.commit(folder, "model", overwrite=config.overwrite)
    return AdaptationSummary(job.run.target, manifest)


def _expected(base: Base, change: Change) -> Expected:
    new, chat = change.tokenizer, change.chat
    return Expected(
        size=new.size,
        added=new.spec.added_texts,
        roles=new.roles,
        round_trip="not promised",
        template=new.templates.get("default"),
        mask_ends_with=chat.end_of_turn if chat and chat.name != "custom" else None,
        adapted=AdaptedFrom(base.name, base.tokenizer.spec, new.spec),
        classes=classes_of(base.tokenizer, new),
    )


def _run_model(
    new: Reader,
    base: Base,
    change: Change,
    corpus: CountedCorpus | None,
    written: WrittenModel,
    job: AdaptationRun,
    comparison: Comparison,
) -> ModelResult:
    """Tune and measure the written model, as far as the config asks for that."""
    old = comparison.teacher or Reader(job.config.base, base.tokenizer)
    threads, progress = job.budget.threads, job.run.progress
    if corpus and (tune := tuning_of(job.config)):
        job.workspace.worth_keeping = True
        goes_on = comparison.pieces is not None and not base.history.untuned - _specials(new)
        rows = RowsToTune(
            pieces=comparison.pieces or change.pieces,
            tensors=written.tensors,
            config=tune,
            saved=job.workspace.saved,
            earlier_steps=base.history.steps if goes_on else 0,
            terms=comparison.terms,
        )
        ran = tune_model(old, new, corpus, rows, threads, progress)
        if job.command == "tune" and ran.tuning and not ran.tuning["steps"]:
            job.workspace.worth_keeping = False
            raise UserError(ran.notes[0])
        return ran
    if not job.config.measure:
        return ModelResult()
    text = MeasuredText(terms=comparison.terms)
    if corpus and (trial := comparison.trial):
        new = replace(old, without=trial.dropped)
        text = MeasuredText(trial.texts, corpus.shares)
    elif corpus:
        # Only learned tokens owe anything to the corpus.
        learned = getattr(job.config, "new_tokens", 0) or getattr(job.config, "vocab_size", 0)
        source = "training" if learned and not corpus.is_held_out else "held-out"
        text = MeasuredText(corpus.test_texts, corpus.shares, source, comparison.terms)
    return measure_model(old, new, text, threads, progress)


def _specials(reader: Reader) -> set[int]:
    return {token.id for token in reader.tokenizer.spec.added_tokens if token.special}
