"""`tokenloom evaluate`: tokenizers and text in, `metrics.json` and `report.html` out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.commands import EvaluateConfig
from tokenloom.config.files import dump_config, stored_config
from tokenloom.config.probing import ProbeConfig
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.parallel import Parallel, read_parallel
from tokenloom.corpus.plan import as_read
from tokenloom.corpus.shards import Shard
from tokenloom.counts.deduplicate import deduplicated
from tokenloom.counts.folder import Counts, groups_by_source, open_counts
from tokenloom.counts.mix import check_mix
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.choice import PlannedModel
from tokenloom.measure.evaluation.metrics import Usage, build_metrics
from tokenloom.measure.evaluation.morphemes import read_gold_words
from tokenloom.measure.evaluation.stats import CorpusStats, TextReader, collect_stats
from tokenloom.measure.evaluation.tokenizer import (
    EvaluatedTokenizer,
    prepare_tokenizer,
    shared_cut_test,
    with_baseline,
)
from tokenloom.measure.evaluation.vocabulary import cut_samples, evaluated_rows
from tokenloom.measure.evaluation.wages import read_wages
from tokenloom.measure.vocab_table.file import stored_rows
from tokenloom.runtime.budget import hold_libraries_to, plan_budget, total_size
from tokenloom.runtime.manifest import Kind, write_json, write_manifest
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace
from tokenloom.views.evaluation import Evaluation
from tokenloom.views.report.page import render_report
from tokenloom.views.report.token_table import TokenList, token_list


def evaluate(config: EvaluateConfig, run: Run) -> Evaluation:
    budget, progress = plan_budget(config.threads, None), run.progress
    # The text comes first, so that a mistake in it shows before any tokenizer is downloaded.
    parallel = read_parallel(config.parallel) if config.parallel else None
    wages = _read_wages(config, parallel)
    gold_words = list(map(read_gold_words, dict.fromkeys(config.morphemes)))
    folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config.counts)
    counts = list(map(open_counts, folders))
    shards = [] if counts else _find_corpus(config, run)
    texts = counts or shards
    sources = groups_by_source(texts)
    check_mix(
        config.mix, parallel.lines if parallel and not texts else known_groups(texts), sources
    )

    names, baseline = with_baseline(config.tokenizers, config.baseline)
    model = None
    if config.hidden_size:
        model = PlannedModel.of(config.hidden_size, config.layers, config.training_tokens)
    price = config.price_per_million
    usage = Usage(
        config.context_window, model, price, config.mix, baseline, wages, gold_words, sources
    )
    with hold_libraries_to(budget):  # the first encoding sizes the pool of threads
        size = total_size(shard.text_bytes for shard in shards)
        tokenizers = list(map(partial(prepare_tokenizer, text_bytes=size), names, run.load(names)))
        splits_cleanly = shared_cut_test(tokenizers)
    shards = [shard.cutting_where(splits_cleanly) for shard in shards]

    inputs = [shard.identity for shard in shards], [each.manifest for each in counts]
    identity = config, [each.spec for each in tokenizers], inputs, parallel, usage
    with run.start(identity, budget) as workspace:
        shards = deduplicated(shards, workspace.scratch, budget, None, progress)
        reader = TextReader(counts, shards, parallel)
        total = total_size(shard.size for shard in shards) or None
        with progress.stage("encode", total, "bytes" if shards else "") as report:
            batches = reader.batches(config.corpus.holdout, report)
            stats = collect_stats(tokenizers, batches, budget.threads, config.bigram_passages)
        text, usage = reader.record(stats), replace(usage, sources=reader.sources)

        with progress.stage("measure"):
            metrics = build_metrics(tokenizers, stats, text, parallel, usage, budget.threads)

        with progress.stage("report"):
            lists = _token_lists(tokenizers, stats, run)
            page = render_report(metrics, list(map(cut_samples, tokenizers)), lists)
        repeated = replace(config, corpus=as_read(config.corpus, shards), baseline=baseline)
        write_results(workspace, "evaluation", metrics, page, repeated, progress)
    return Evaluation(run.target, metrics)


def write_results(
    workspace: Workspace,
    kind: Kind,
    metrics: Mapping[str, object],
    page: str,
    config: EvaluateConfig | ProbeConfig,
    progress: Progress,
) -> None:
    """Write the folder of `evaluate` or `probe`."""
    folder = workspace.scratch / kind
    folder.mkdir()
    (folder / "report.html").write_bytes(page.encode())
    write_json(folder / "metrics.json", metrics)
    (folder / "config.yaml").write_bytes(dump_config(stored_config(config)).encode())
    write_manifest(folder, kind, {"seconds": progress.seconds})
    workspace.commit(folder, kind, overwrite=config.overwrite)


def known_groups(texts: Sequence[Counts | Shard]) -> set[str] | None:
    """The groups of the text, or None where only reading it can tell."""
    if any(each.groups is None for each in texts):
        return None
    return {group for each in texts for group in each.groups or ()}


def _token_lists(
    tokenizers: Sequence[EvaluatedTokenizer], stats: CorpusStats, run: Run
) -> Iterator[TokenList]:
    for place, (each, counts) in enumerate(zip(tokenizers, stats.tokens, strict=True)):
        named = each.name not in run.loaded
        if named and (rows := stored_rows(each.name, each.spec, run.progress.warn)):
            yield token_list(place, "its training text", rows)
        yield token_list(place, "the evaluated text", evaluated_rows(each, counts))


def _find_corpus(config: EvaluateConfig, run: Run) -> list[Shard]:
    if config.corpus.path or config.corpus.sources:
        return run.plan_shards(config.corpus)
    if config.parallel and config.corpus == CorpusConfig():
        return []
    raise UserError("evaluate needs text to measure on. Set corpus.path, counts or parallel.")


def _read_wages(config: EvaluateConfig, parallel: Parallel | None) -> dict[str, float] | None:
    if not config.wages:
        return None
    if not parallel or config.price_per_million is None:
        raise UserError(
            "wages gives the price of one text in each language as hours of work. "
            "Set parallel, and price_per_million in the wages' currency."
        )
    return read_wages(config.wages, parallel.lines)
