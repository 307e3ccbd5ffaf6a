"""`tokenloom evaluate`: tokenizers and text in, `metrics.json` and `report.html` out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tokenloom.commands.run import Run
from tokenloom.config.commands import EvaluateConfig
from tokenloom.config.files import dump_config
from tokenloom.config.schema import CorpusConfig
from tokenloom.config.stored import stored_config
from tokenloom.corpus.batches import Batch
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.parallel import Parallel, read_parallel
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts, open_counts
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.census import Census, take_census
from tokenloom.measure.evaluation.fairness import fairness_of, parallel_batches
from tokenloom.measure.evaluation.figures import Terms
from tokenloom.measure.evaluation.held_out import held_out_batches
from tokenloom.measure.evaluation.metrics import compare
from tokenloom.measure.evaluation.passages import PASSAGE_CHARS
from tokenloom.measure.evaluation.probes import cut_samples
from tokenloom.measure.evaluation.subject import Subject, make_subject
from tokenloom.runtime.budget import Budget, hold_libraries_to, plan_budget
from tokenloom.runtime.manifest import FORMAT_VERSIONS, write_json, write_manifest
from tokenloom.runtime.progress import Progress, Report
from tokenloom.views.evaluation import Evaluation
from tokenloom.views.report.page import render_report


@dataclass(frozen=True)
class Plan:
    config: EvaluateConfig
    budget: Budget
    subjects: list[Subject]
    shards: list[Shard]
    counts: list[Counts]
    parallel: Parallel | None

    @property
    def identity(self) -> object:
        text = [shard.identity for shard in self.shards], [each.manifest for each in self.counts]
        return self.config, [subject.spec for subject in self.subjects], text, self.parallel


def evaluate(config: EvaluateConfig, run: Run) -> Evaluation:
    budget = plan_budget(config.threads, None)
    parallel = read_parallel(config.parallel) if config.parallel else None
    folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config.counts)
    counts = list(map(open_counts, folders))
    # Filled below: a mistake in the corpus shows before any tokenizer is downloaded.
    voters: list[Subject] = []
    shards = [] if counts else _plan_corpus(config, run, voters)

    names = list(dict.fromkeys(run for name in config.tokenizers for run in _runs_of(name)))
    with hold_libraries_to(budget):  # the first encoding sizes the pool of threads
        subjects = list(map(make_subject, names, run.load(names)))
        voters += (subject for subject in subjects if subject.can_be_cut)
    plan, progress = Plan(config, budget, subjects, shards, counts, parallel), run.progress

    with run.start(plan.identity, budget) as workspace:
        metrics = _measure(plan, progress)
        folder = workspace.scratch / "evaluation"
        folder.mkdir()
        with progress.stage("report"):
            samples = {subject.name: cut_samples(subject) for subject in plan.subjects}
            (folder / "report.html").write_bytes(render_report(metrics, samples).encode())
        write_json(folder / "metrics.json", metrics)
        (folder / "config.yaml").write_bytes(dump_config(stored_config(plan.config)).encode())
        write_manifest(folder, "evaluation", {"seconds": progress.seconds})
        workspace.commit(folder, "evaluation", overwrite=config.overwrite)
    return Evaluation(run.target, metrics)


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
    tally, sizes = ReadTally(), [shard.size for shard in plan.shards]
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
    read = asdict(tally + ReadTally())  # adding puts the examples in order
    return census, {"source": source, "read": read, "training_groups": trained_on}


def _corpus_batches(plan: Plan, tally: ReadTally, report: Report) -> Iterator[Batch]:
    for shard in plan.shards:
        for batch in shard.batches(tally):
            yield batch
            report(tally.stored_bytes)


def _plan_corpus(config: EvaluateConfig, run: Run, voters: Sequence[Subject]) -> list[Shard]:
    corpus = config.corpus
    if not (corpus.path or corpus.sources):
        if config.parallel and corpus == CorpusConfig():
            return []
        raise UserError("evaluate needs text to measure on. Set corpus.path, counts or parallel.")
    return run.plan_shards(corpus, partial(_all_agree, voters))


def _all_agree(subjects: Sequence[Subject], left: str, right: str) -> bool:
    """A long document is cut where that changes no tokenizer's tokens."""
    return all(subject.cuts_cleanly(left, right) for subject in subjects)


def _runs_of(name: str) -> Iterator[str]:
    """A folder that holds only tokenizer folders, as a sweep's does, stands for those."""
    folder = Path(name).expanduser()
    own_files = ("tokenizer*", "vocab.*", "*.model")
    runs = []
    if folder.is_dir() and not any(f.is_file() for own in own_files for f in folder.glob(own)):
        runs = [file.parent.name for file in folder.glob("[!.]*/tokenizer.json")]
    if not runs:
        yield name
    yield from (f"{name.rstrip('/')}/{run}" for run in sorted(runs, key=_by_number))


def _by_number(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
