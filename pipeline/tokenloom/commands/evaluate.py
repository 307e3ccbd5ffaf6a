"""`tokenloom evaluate`: tokenizers and text in, `metrics.json` and `report.html` out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.commands import EvaluateConfig
from tokenloom.config.files import dump_config, stored_config
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.parallel import read_parallel
from tokenloom.corpus.plan import as_read
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import open_counts
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.metrics import Usage, build_metrics
from tokenloom.measure.evaluation.stats import TextReader, collect_stats
from tokenloom.measure.evaluation.tokenizer import expand_sweeps, prepare_tokenizer, shared_cut_test
from tokenloom.measure.evaluation.vocabulary import cut_samples
from tokenloom.runtime.budget import hold_libraries_to, plan_budget, total_size
from tokenloom.runtime.manifest import write_json, write_manifest
from tokenloom.views.evaluation import Evaluation
from tokenloom.views.report.page import render_report


def evaluate(config: EvaluateConfig, run: Run) -> Evaluation:
    budget, progress = plan_budget(config.threads, None), run.progress
    # The text comes first, so that a mistake in it shows before any tokenizer is downloaded.
    parallel = read_parallel(config.parallel) if config.parallel else None
    folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config.counts)
    counts = list(map(open_counts, folders))
    shards = [] if counts else _find_corpus(config, run)

    names = expand_sweeps(config.tokenizers)
    with hold_libraries_to(budget):  # the first encoding sizes the pool of threads
        size = total_size(shard.text_bytes for shard in shards)
        tokenizers = list(map(partial(prepare_tokenizer, text_bytes=size), names, run.load(names)))
        splits_cleanly = shared_cut_test(tokenizers)
    shards = [shard.cutting_where(splits_cleanly) for shard in shards]

    inputs = [shard.identity for shard in shards], [each.manifest for each in counts]
    identity = config, [each.spec for each in tokenizers], inputs, parallel
    with run.start(identity, budget) as workspace:
        reader = TextReader(counts, shards, parallel)
        total = total_size(shard.size for shard in shards) or None
        with progress.stage("encode", total, "bytes" if shards else "") as report:
            batches = reader.batches(config.corpus.holdout, report)
            stats = collect_stats(tokenizers, batches, budget.threads)
        text = reader.record(stats)

        usage = Usage(config.context_window, config.hidden_size, config.price_per_million)
        with progress.stage("measure"):
            metrics = build_metrics(tokenizers, stats, text, parallel, usage, budget.threads)

        folder = workspace.scratch / "evaluation"
        folder.mkdir()
        with progress.stage("report"):
            page = render_report(metrics, list(map(cut_samples, tokenizers)))
            (folder / "report.html").write_bytes(page.encode())
        write_json(folder / "metrics.json", metrics)
        stored = stored_config(replace(config, corpus=as_read(config.corpus, shards)))
        (folder / "config.yaml").write_bytes(dump_config(stored).encode())
        write_manifest(folder, "evaluation", {"seconds": progress.seconds})
        workspace.commit(folder, "evaluation", overwrite=config.overwrite)
    return Evaluation(run.target, metrics)


def _find_corpus(config: EvaluateConfig, run: Run) -> list[Shard]:
    if config.corpus.path or config.corpus.sources:
        return run.plan_shards(config.corpus)
    if config.parallel and config.corpus == CorpusConfig():
        return []
    raise UserError("evaluate needs text to measure on. Set corpus.path, counts or parallel.")
