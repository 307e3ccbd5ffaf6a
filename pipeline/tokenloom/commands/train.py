"""`tokenloom train`: a corpus or its counts in, a verified tokenizer folder out."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.artifact.design import Design
from tokenloom.artifact.folder import Trained, write_folder
from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Plan, obtain_counts, plan_run
from tokenloom.commands.fitting import TooBigError, check_engine, check_memory, fit_to_machine
from tokenloom.config.schema import AUTO_VOCAB_SIZE, TrainConfig
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, hold_out
from tokenloom.counts.mix import mix_factors
from tokenloom.counts.samples import HELD_OUT_BYTES
from tokenloom.counts.words import Words, WordSource
from tokenloom.errors import UserError
from tokenloom.runtime.budget import hold_libraries_to, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.trainers.methods import METHODS
from tokenloom.trainers.request import Request, Vocabulary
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
        stack.enter_context(hold_libraries_to(plan.budget))
        home = shared or workspace
        # Running text only stands in for held-out text here, so a little will do.
        counts, resumed = obtain_counts(plan, home, progress, running_text_bytes=HELD_OUT_BYTES)
        prepared = _prepare(plan, counts, home, progress)
        # Its imports use a core that training leaves idle, unless memory is bounded.
        child = None if plan.budget.chosen else stack.enter_context(Child())
        vocabulary = _learn(prepared, progress)
        notes = _size_notes(plan.design, vocabulary)
        trained = Trained(
            prepared.design,
            vocabulary,
            counts,
            prepared.holdout,
            prepared.shares,
            resumed,
            notes + prepared.notes,
        )
        del prepared
        release_memory()
        built = workspace.scratch / "tokenizer"
        child = child or stack.enter_context(Child())
        manifest, sample = write_folder(built, trained, child, progress)
        workspace.commit(built, "tokenizer", overwrite=plan.design.config.overwrite)
    return Summary(target, manifest, sample)


@dataclass(frozen=True)
class _Prepared:
    design: Design
    """Its config has the engine and the thinning that were chosen."""
    request: Request
    words: Words
    holdout: Holdout
    shares: dict[str, float]
    notes: list[str]


def _prepare(plan: Plan, counts: Counts, home: Workspace, progress: Progress) -> _Prepared:
    design, config, budget = plan.design, plan.design.config, plan.budget
    added = design.specials.texts
    slots = _wanted_size(config) - len(added)
    uncut = sorted(set(added) - set(counts.cut))
    with progress.stage("Preparing words"):
        release_memory()
        native = budget.chosen or (not plan.given_counts and counts.manifest["counter"] == "native")
        holdout = hold_out(counts, config.corpus.holdout, native=native)
        sizes = {
            name: size.counted_bytes - holdout.groups[name].held_out_counted_bytes
            for name, size in counts.groups.items()
        }
        source = WordSource(counts, holdout, mix_factors(config.mix, sizes), budget.threads)
        try:
            engine, thinning = fit_to_machine(config, source, slots, budget, progress)
        except TooBigError:
            home.worth_keeping = True
            raise
        words, shares = source.load(thinning)
        words = respell(words, design.layout, uncut)
        release_memory()
    notes = []
    if uncut:
        notes.append(
            f"The counts were made without cutting out {', '.join(uncut[:5])}"
            f"{' and others' * (len(uncut) > 5)}. "
            "If the corpus holds that text, its parts were learned."
        )
    if thinning > 1:
        notes.append(f"To fit in memory, words that occur under {thinning:,} times were thinned.")
    decided = replace(design, config=replace(config, engine=engine, thinning=thinning))
    request = Request(config.model, design.layout, slots, set(added), engine, budget.threads)
    return _Prepared(decided, request, words, holdout, shares, notes)


def _learn(prepared: _Prepared, progress: Progress) -> Vocabulary:
    request = prepared.request
    total = request.slots if request.engine == "native" else None  # tokenizers reports nothing
    with progress.stage("Training", total, "merges" if total else "") as report:
        return METHODS[request.model.name].train(prepared.words, replace(request, report=report))


def _size_notes(design: Design, vocabulary: Vocabulary) -> list[str]:
    config, size = design.config, len(vocabulary.tokens) + len(design.specials.texts)
    wanted = _wanted_size(config)
    if size == wanted:
        return []
    shortfall = f"The corpus supplies only {size:,} tokens, not {wanted:,}."
    if config.vocab_size == "auto" or config.allow_smaller:
        return [shortfall]
    raise UserError(f"{shortfall} Add text, set vocab_size={size}, or pass allow_smaller=true.")
