"""`tokenloom probe`: tokenizers and a corpus in, the bits per byte of small models out."""

from dataclasses import replace
from functools import partial

from tokenloom.commands.evaluate import known_groups, write_results
from tokenloom.commands.run import Run, require_repeatable
from tokenloom.config.probing import ProbeConfig
from tokenloom.corpus.plan import as_read
from tokenloom.corpus.shards import Shard
from tokenloom.counts.deduplicate import deduplicated
from tokenloom.counts.folder import groups_by_source
from tokenloom.counts.mix import check_mix
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.tokenizer import prepare_tokenizer, with_baseline
from tokenloom.modelling.launch import require_libraries
from tokenloom.modelling.probe.plan import SPARE_TEXT, Design, plan_candidates, text_needed
from tokenloom.modelling.probe.results import probe_metrics
from tokenloom.modelling.probe.text import draw_passages, survey_corpus
from tokenloom.runtime.budget import hold_libraries_to, plan_budget
from tokenloom.views.probe import ProbeSummary, render_probe_report


def probe(config: ProbeConfig, run: Run) -> ProbeSummary:
    budget, progress, design = plan_budget(config.threads, None), run.progress, Design.of(config)
    require_libraries(probing=True)
    if not (config.corpus.path or config.corpus.sources):
        raise UserError("probe needs text to train on. Set corpus.path.")
    require_repeatable(run.data, "probe")
    shards = run.plan_shards(config.corpus)
    test_shards = _find_test_text(config, run)
    check_mix(config.mix, known_groups(shards), groups_by_source(shards))
    names, baseline = with_baseline(config.tokenizers, config.baseline)
    with hold_libraries_to(budget):  # the first encoding sizes the pool of threads
        prepare = partial(prepare_tokenizer, text_bytes=config.budget)
        tokenizers = list(map(prepare, names, run.load(names)))

    inputs = [shard.identity for shard in (*shards, *test_shards)]
    identity = config, [each.spec for each in tokenizers], inputs
    with run.start(identity, budget) as workspace:
        shards = deduplicated(shards, workspace.scratch, budget, None, progress)
        with progress.stage("reading"):
            survey = survey_corpus(shards, test_shards, config)
            size = SPARE_TEXT * text_needed(tokenizers, survey, design, config)
            passages = draw_passages(shards, config, survey, size)
        with progress.stage("encoding"):
            candidates = plan_candidates(
                tokenizers, passages, survey, design, config, workspace.scratch
            )
        del passages
        from tokenloom.modelling.probe.trials import run_trials

        workspace.worth_keeping = True
        scores = run_trials(
            candidates, design, config.seeds, workspace.saved, budget.threads, progress
        )
        metrics = probe_metrics(
            candidates, scores, survey, design, baseline or names[0], config.equal
        )
        repeated = replace(config, corpus=as_read(config.corpus, shards), baseline=baseline)
        write_results(workspace, "probe", metrics, render_probe_report(metrics), repeated, progress)
    return ProbeSummary(run.target, metrics)


def _find_test_text(config: ProbeConfig, run: Run) -> list[Shard]:
    if not config.test_path:
        return []
    if config.corpus.sources:
        raise UserError("test_path can't stand for corpus.sources. Leave it out to hold text out.")
    corpus = replace(config.corpus, path=config.test_path, max_bytes=None)
    return replace(run, data=None).plan_shards(corpus)
