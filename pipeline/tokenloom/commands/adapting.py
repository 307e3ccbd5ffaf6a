"""The stages that `extend`, `prune` and `transplant` share: all but making the new vocabulary."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenloom.adapt.corpus import Corpus, open_corpus, peek
from tokenloom.adapt.folder import describe_folder, stop_ids, write_id_map
from tokenloom.adapt.source import Made, write_source
from tokenloom.adapt.tuning import Tuned, TuningJob, tune_rows
from tokenloom.adapt.verifying import Findings, expectations, verify_adapted
from tokenloom.adapt.weights import WrittenModel, verify_model, write_model
from tokenloom.commands.adapt_planning import Plan, check_out, tuning_of
from tokenloom.commands.counting import obtain_counts
from tokenloom.config.stored import stored_config
from tokenloom.counts.samples import HELD_OUT_BYTES, RUNNING_TEXT_BYTES
from tokenloom.runtime.budget import hold_libraries_to, plan_budget, release_memory
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.views.adaptation import Adaptation

WRITES = "model"


def run(
    plan: Plan, target: Path, progress: Progress, shared: Workspace | None = None
) -> Adaptation:
    """A sweep keeps the counts in `shared`, where its other runs find them."""
    config, base = plan.config, plan.base
    check_out(config, target)
    budget = plan_budget(config.threads, None)
    with ExitStack() as stack:
        workspace = stack.enter_context(open_workspace(target))
        stack.enter_context(hold_libraries_to(budget))
        corpus, cautions = _read(plan, shared or workspace, progress)
        child = stack.enter_context(Child())  # its imports use a core that learning leaves idle
        made = plan.make(corpus, progress)
        release_memory()

        built = workspace.scratch / "model"
        built.mkdir()
        write_source(built, made.source)
        if plan.command != "extend":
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
                threads=budget.threads,
                tensors=written.tensors,
            )
            tuned = tune_rows(job, progress)
        if written:
            verify_model(built)

        notes = [*cautions, *made.change.notes, *found.notes]
        notes += [note for stage in (written, tuned) if stage for note in stage.notes]
        facts = _facts(plan, made, corpus, found, written, tuned)
        facts |= {
            "stop_ids": stop_ids(built, made.change),
            "notes": notes,
            "seconds": progress.seconds,
        }
        manifest = describe_folder(built, made.change, stored_config(config), facts)
        workspace.commit(built, "model", overwrite=config.overwrite)
    return Adaptation(target, manifest)


def _read(plan: Plan, home: Workspace, progress: Progress) -> tuple[Corpus | None, list[str]]:
    if not plan.inputs:
        return None, []
    if early := plan.caution and plan.caution(peek(plan.inputs.shards)):
        progress.warn(early)
    running_text = RUNNING_TEXT_BYTES if tuning_of(plan.config) else HELD_OUT_BYTES
    counts, resumed = obtain_counts(plan.inputs, home, progress, running_text_bytes=running_text)
    with progress.stage("Preparing words"):
        corpus = open_corpus(counts, plan.config, resumed)
    caution = plan.caution and plan.caution(corpus.measured)
    if caution and not early:
        progress.warn(caution)
    return corpus, [caution] if caution else []


def _facts(
    plan: Plan,
    made: Made,
    corpus: Corpus | None,
    found: Findings,
    written: WrittenModel | None,
    tuned: Tuned | None,
) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "command": plan.command,
        "model": made.change.tokenizer.spec["model"]["type"].lower(),
        "vocab_size_before": plan.base.tokenizer.size,
        "vocab_size": made.change.tokenizer.size,
        "groups": {},
        "weights": None,
        "tuning": tuned and {k: v for k, v in asdict(tuned).items() if k != "notes"},
        "checks": found.checks + ["weights"] * bool(written),
    }
    if corpus:
        facts |= corpus.described(found.before, found.after)
    if written and plan.base.model:
        facts["weights"] = {
            "architecture": type(plan.base.model.skeleton.model).__name__,
            "tensors": [tensor.name for tensor in written.tensors],
            **{k: v for k, v in vars(written).items() if k.endswith(("_before", "_after"))},
        }
    return facts
