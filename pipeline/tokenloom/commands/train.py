"""`tokenloom train`: a corpus or its counts in, a verified tokenizer folder out."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tokenloom.artifact.folder import Trained, write_folder
from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Plan, obtain_counts, plan_run
from tokenloom.commands.fitting import TooBigError, check_engine, check_memory, fit_to_machine
from tokenloom.config.schema import AUTO_VOCAB_SIZE, TrainConfig
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import hold_out
from tokenloom.counts.mix import mix_factors
from tokenloom.counts.samples import HELD_OUT_BYTES
from tokenloom.counts.words import WordSource
from tokenloom.errors import UserError
from tokenloom.runtime.budget import library_threads, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.trainers.methods import METHODS
from tokenloom.trainers.request import Request
from tokenloom.trainers.respell import respell
from tokenloom.views.summary import Summary


def plan(setup: Setup) -> Plan:
    check_engine(setup.config)
    check_memory(setup.config, _wanted_size(setup.config))
    return plan_run(setup)


def _wanted_size(config: TrainConfig) -> int:
    return AUTO_VOCAB_SIZE if config.vocab_size == "auto" else config.vocab_size


def run(plan: Plan, target: Path, progress: Progress, shared: Workspace | None = None) -> Summary:
    """A sweep keeps the counts in `shared`, where its other runs find them."""
    with ExitStack() as stack:
        workspace = stack.enter_context(open_workspace(target))
        stack.enter_context(library_threads(plan.budget.threads))
        home = shared or workspace
        # Running text only stands in for held-out text here, so a little will do.
        counts, resumed = obtain_counts(plan, home, progress, running_text_bytes=HELD_OUT_BYTES)
        # Its imports overlap the training, unless a bound leaves no memory for that.
        child = None if plan.budget.chosen else stack.enter_context(Child())
        try:
            trained = _learn(plan, counts, resumed, progress)
        except TooBigError:
            home.worth_keeping = True
            raise
        release_memory()
        built = workspace.scratch / "tokenizer"
        child = child or stack.enter_context(Child())
        manifest, sample = write_folder(built, trained, child, progress)
        workspace.commit(built, "tokenizer", overwrite=plan.design.config.overwrite)
    return Summary(target, manifest, sample)


def _learn(plan: Plan, counts: Counts, resumed: int, progress: Progress) -> Trained:
    design, config = plan.design, plan.design.config
    added = design.specials.texts
    slots = _wanted_size(config) - len(added)
    uncut = sorted(set(added) - set(counts.cut))
    with progress.stage("Preparing words"):
        native = not plan.given_counts and counts.manifest["counter"] == "native"
        holdout = hold_out(counts, config.corpus.holdout, native=native or plan.budget.chosen)
        sizes = {
            name: size.counted_bytes - holdout.groups[name].held_out_counted_bytes
            for name, size in counts.groups.items()
        }
        source = WordSource(counts, holdout, mix_factors(config.mix, sizes))
        engine, thinning = fit_to_machine(config, source, slots, plan.budget, progress)
        words, shares = source.load(thinning)
        words = respell(words, design.layout, uncut)
        release_memory()
    merging = engine == "native"
    with progress.stage(
        "Training", slots if merging else None, "merges" if merging else ""
    ) as report:
        threads = plan.budget.threads
        request = Request(config.model, design.layout, slots, set(added), engine, threads, report)
        vocabulary = METHODS[config.model.name].train(words, request)

    notes = _size_notes(config, len(vocabulary.tokens) + len(added))
    if uncut:
        notes.append(
            f"The counts were made without cutting out {', '.join(uncut[:5])}"
            f"{' and others' * (len(uncut) > 5)}. "
            "If the corpus holds that text, its parts were learned."
        )
    if thinning > 1:
        notes.append(f"To fit in memory, words that occur under {thinning:,} times were thinned.")
    decided = replace(design, config=replace(config, engine=engine, thinning=thinning))
    return Trained(decided, vocabulary, counts, holdout, shares, resumed, notes)


def _size_notes(config: TrainConfig, size: int) -> list[str]:
    wanted = _wanted_size(config)
    if size == wanted:
        return []
    shortfall = f"The corpus supplies only {size:,} tokens, not {wanted:,}."
    if config.vocab_size == "auto" or config.allow_smaller:
        return [shortfall]
    raise UserError(f"{shortfall} Add text, set vocab_size={size}, or pass allow_smaller=true.")
