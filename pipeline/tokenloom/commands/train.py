"""`tokenloom train`: a corpus or its counts in, a verified tokenizer folder out."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenloom.artifact.assemble import tokenizer_json
from tokenloom.artifact.design import Design
from tokenloom.artifact.folder import Trained, write_folder
from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Plan, obtain_counts, plan_run
from tokenloom.commands.fitting import check_engine, check_memory, running_text_bytes, wanted_size
from tokenloom.commands.method_inputs import check_parity
from tokenloom.commands.preparing import Prepared, prepare
from tokenloom.config.schema import TrainConfig
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.errors import UserError
from tokenloom.runtime.budget import hold_libraries_to, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.text.terms import read_terms
from tokenloom.trainers.methods import train_method
from tokenloom.trainers.request import Vocabulary
from tokenloom.trainers.with_terms import with_terms
from tokenloom.views.summary import Summary

WRITES = "tokenizer"


def plan(setup: Setup[TrainConfig]) -> Plan:
    check_engine(setup.config)
    check_memory(setup.config)
    # The config keeps the terms themselves, so a repeat doesn't depend on their file.
    terms = read_terms(setup.config.words, "words")
    model = setup.config.model
    if terms and model.name in ("word", "char", "byte"):
        raise UserError(f"model={model.name} is a baseline and takes no words. Leave them out.")
    planned = plan_run(replace(setup, config=replace(setup.config, words=terms or None)))
    check_parity(model, planned.groups)
    return planned


def run(plan: Plan, target: Path, progress: Progress, shared: Workspace | None = None) -> Summary:
    """A sweep keeps the counts in `shared`, where its other runs find them."""
    with ExitStack() as stack:
        workspace = stack.enter_context(open_workspace(target))
        stack.enter_context(hold_libraries_to(plan.budget))
        home = shared or workspace
        # For most methods running text only stands in for held-out text, so a little will do.
        sampled = RUNNING_TEXT_BYTES if running_text_bytes(plan.design.config) else HELD_OUT_BYTES
        counts, resumed = obtain_counts(plan, home, progress, running_text_bytes=sampled)
        prepared = prepare(plan, counts, home, progress)
        # Its imports use a core that training leaves idle, unless memory is bounded.
        child = None if plan.budget.chosen else stack.enter_context(Child())
        vocabulary, notes = _learn(prepared, progress)
        notes += _size_notes(plan.design, vocabulary)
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


def _learn(prepared: Prepared, progress: Progress) -> tuple[Vocabulary, list[str]]:
    request, design = prepared.request, prepared.design
    total = request.slots if request.engine == "native" else None  # tokenizers reports nothing
    with progress.stage("Training", total, "tokens" if total else "") as report:
        learned = train_method(prepared.words, replace(request, report=report))
        if not (terms := design.config.words):
            return learned, []
        spec_of = partial(tokenizer_json, design)
        return with_terms(learned, terms, slots=request.slots, spec_of=spec_of)


def _size_notes(design: Design, vocabulary: Vocabulary) -> list[str]:
    config, size = design.config, len(vocabulary.tokens) + len(design.specials.texts)
    wanted = wanted_size(config)
    if size == wanted or config.model.name == "byte":
        return []
    shortfall = f"The corpus supplies only {size:,} tokens, not {wanted:,}."
    if config.vocab_size == "auto" or config.allow_smaller:
        return [shortfall]
    raise UserError(f"{shortfall} Add text, set vocab_size={size}, or pass allow_smaller=true.")
