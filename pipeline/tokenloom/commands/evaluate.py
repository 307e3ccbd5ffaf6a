"""`tokenloom evaluate`: tokenizers and text in, `metrics.json` and `report.html` out."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenloom.commands.evaluating import Plan, plan_evaluation
from tokenloom.config.files import dump_config
from tokenloom.config.stored import stored_config
from tokenloom.corpus import Batch, Tally
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.census import Census, take_census
from tokenloom.measure.evaluation.fairness import fairness_of, parallel_batches
from tokenloom.measure.evaluation.figures import Terms
from tokenloom.measure.evaluation.held_out import held_out_batches
from tokenloom.measure.evaluation.metrics import compare
from tokenloom.measure.evaluation.passages import PASSAGE_CHARS
from tokenloom.measure.evaluation.probes import cut_samples
from tokenloom.runtime.budget import hold_libraries_to
from tokenloom.runtime.manifest import FORMAT_VERSIONS, write_json, write_manifest
from tokenloom.runtime.progress import Progress, Report
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.views.evaluation import Evaluation
from tokenloom.views.report.page import render_report

WRITES = "evaluation"

plan = plan_evaluation


def run(
    plan: Plan, target: Path, progress: Progress, shared: Workspace | None = None
) -> Evaluation:
    """Runs of a sweep have nothing to keep in `shared`."""
    with open_workspace(target) as workspace, hold_libraries_to(plan.budget):
        metrics = _measure(plan, progress)
        folder = workspace.scratch / "evaluation"
        folder.mkdir()
        with progress.stage("report"):
            samples = {subject.name: cut_samples(subject) for subject in plan.subjects}
            (folder / "report.html").write_bytes(render_report(metrics, samples).encode())
        write_json(folder / "metrics.json", metrics)
        (folder / "config.yaml").write_bytes(dump_config(stored_config(plan.config)).encode())
        write_manifest(folder, "evaluation", {"seconds": progress.seconds})
        workspace.commit(folder, "evaluation", overwrite=plan.config.overwrite)
    return Evaluation(target, metrics)


def _measure(plan: Plan, progress: Progress) -> dict[str, Any]:
    config, subjects, parallel = plan.config, plan.subjects, plan.parallel
    terms = Terms(config.context_window, config.hidden_size, config.price_per_million)
    census, text = _read_text(plan, progress)
    with progress.stage("measure"):
        compared, fairness = compare(subjects, census, terms), []
        if parallel:
            languages = census
            if text["source"] != "parallel":
                languages = take_census(subjects, parallel_batches(parallel), plan.budget.threads)
            fairness = [
                fairness_of(subject, counts, languages, parallel.english, terms)
                for subject, counts in zip(subjects, languages.tokens, strict=True)
            ]
    passages = [passage for group in census.passages.values() for passage in group]
    return {
        "format": "tokenloom-metrics",
        "format_version": FORMAT_VERSIONS["evaluation"],
        **asdict(terms),
        "text": text,
        "sample": {
            "passages": len(passages),
            "chars": sum(map(len, passages)),
            "max_passage_chars": PASSAGE_CHARS,
        },
        **compared,
        "parallel": parallel
        and {
            "english": parallel.english,
            "aligned": parallel.aligned,
            "lines": {language: len(lines) for language, lines in parallel.lines.items()},
            "ignored": list(parallel.ignored),
        },
        "fairness": fairness,
    }


def _read_text(plan: Plan, progress: Progress) -> tuple[Census, dict[str, Any]]:
    """The census, and what `metrics.json` says of where its text came from."""
    tally, sizes = Tally(), [shard.size for shard in plan.shards]
    trained_on: list[str] = []
    total = None if None in sizes else sum(filter(None, sizes)) or None
    with progress.stage("encode", total, "bytes" if plan.shards else "") as report:
        if plan.counts:
            source = "counts"
            batches = held_out_batches(plan.counts, plan.config.corpus.holdout, trained_on)
        elif plan.parallel and not plan.shards:
            source, batches = "parallel", parallel_batches(plan.parallel)
        else:
            source, batches = "corpus", _corpus_batches(plan, tally, report)
        census = take_census(plan.subjects, batches, plan.budget.threads)
    if not census.text:
        raise UserError(
            f"The corpus holds no text: {tally.empty:,} documents are empty, {tally.filtered:,} "
            f"fail corpus.where and {tally.broken:,} are broken. Check the corpus keys."
        )
    read = asdict(tally + Tally())  # adding puts the examples in order
    return census, {"source": source, "read": read, "training_groups": trained_on}


def _corpus_batches(plan: Plan, tally: Tally, report: Report) -> Iterator[Batch]:
    for shard in plan.shards:
        for batch in shard.batches(tally):
            yield batch
            report(tally.stored_bytes)
