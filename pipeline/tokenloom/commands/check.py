"""`tokenloom check`: a tokenizer or model folder in, findings out."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from tokenloom.commands.model_stages import ModelResult, measure_model
from tokenloom.commands.run import Run
from tokenloom.config.commands import CheckConfig
from tokenloom.config.schema import CorpusConfig
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling
from tokenloom.encode.shards.folder import open_shards
from tokenloom.errors import UserError, first_line, how_to_install, redact
from tokenloom.measure.checks.examine import can_encode, examine_in_child
from tokenloom.measure.checks.finding import TokenLabels, in_order
from tokenloom.measure.checks.shards import shard_findings
from tokenloom.measure.checks.undertrained import Repeat, rank_tokens, under_trained
from tokenloom.measure.checks.vocabulary import unseen_tokens
from tokenloom.measure.comparison import compare, fingerprints, unmet
from tokenloom.modelling.encoding import Reader
from tokenloom.modelling.passages import MeasuredText
from tokenloom.runtime.budget import hold_libraries_to, plan_budget, total_size
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.views.findings import CheckReport

if TYPE_CHECKING:
    from tokenloom.corpus.batches import Batch
    from tokenloom.corpus.shards import Shard


def check(config: CheckConfig, run: Run) -> CheckReport:
    if config.require and not config.against:
        raise UserError("require holds a tokenizer against another. Name that with against.")
    budget = plan_budget(config.threads, None)
    with hold_libraries_to(budget):
        return _report(config, run, budget.threads)


def _report(config: CheckConfig, run: Run, threads: int) -> CheckReport:
    progress = run.progress
    source, against = (run.loaded.get(n or "", n) for n in (config.tokenizer, config.against))
    if config.weights and not isinstance(source, str):
        raise UserError("weights=true reads a model's files. Give its folder or Hub id.")
    shards = _find_corpus(config.corpus, run)  # first, so that a mistake shows before any download
    encoded = open_shards(config.shards) if config.shards else None

    with progress.stage("Checking"):
        examined = examine_in_child(source, against or None, config.weights)
    findings, pretrained, other = list(examined.findings), examined.pretrained, examined.other

    comparison = compare(pretrained, other) if pretrained and other else None
    if comparison and config.require:
        findings += unmet(config.require, comparison)
    if pretrained and encoded:
        with progress.stage("Verifying the shards"):
            findings += shard_findings(encoded, pretrained.spec)

    skipped, ran, sample = [], ModelResult(), _Sample()
    if pretrained and can_encode(findings):
        spec, labels = pretrained.spec, TokenLabels(pretrained.spec.tokens)
        if shards:
            splits_cleanly = pipeline_of(spec).splits_cleanly
            shards = [shard.cutting_where(splits_cleanly) for shard in shards]
            with progress.stage("Encoding", total_size(s.size for s in shards), "bytes") as report:
                findings += unseen_tokens(spec, labels, shards, report, sample.add)
        if config.weights:
            with progress.stage("Probing the weights"):
                files = Files(config.tokenizer)
                ranked = rank_tokens(files, spec.tokens, findings)
                findings.append(under_trained(ranked, labels, _repeat_test(files, spec)))
            if other and isinstance(against, str):
                readers = Reader(against, other), Reader(config.tokenizer, pretrained)
                ran = _effect(*readers, sample.text(), threads, run)
    else:
        asked = {"corpus": shards, "weights": config.weights, "against": other and not pretrained}
        skipped = [key for key, wanted in asked.items() if wanted]

    return CheckReport(
        (redact(config.tokenizer), config.against and redact(config.against)),
        in_order(findings),
        comparison,
        [fingerprints(source, pretrained), fingerprints(against, other)] if config.json else [],
        skipped,
        config.json,
        ran.effect,
        ran.notes,
    )


class _Sample:
    """Documents from all through a corpus, whatever the order of its files."""

    def __init__(self) -> None:
        self._sampler = Sampler(Sampling(0, HELD_OUT_BYTES))

    def add(self, batch: "Batch") -> None:
        self._sampler.add_texts(batch.texts)

    def text(self) -> MeasuredText:
        return MeasuredText({"": self._sampler.table()["text"].to_pylist()}, {"": 1}, "corpus")


def _effect(base: Reader, new: Reader, text: MeasuredText, threads: int, run: Run) -> ModelResult:
    if not find_spec("torch"):
        return ModelResult(notes=(f"Comparing the models needs torch: {how_to_install('adapt')}.",))
    return measure_model(base, new, text, threads, run.progress)


def _find_corpus(corpus: CorpusConfig, run: Run) -> "list[Shard]":
    if corpus == CorpusConfig():
        return []
    if not (corpus.path or corpus.sources):
        raise UserError("check has no default corpus. Set corpus.path, or drop the corpus keys.")
    return run.plan_shards(corpus)


def _repeat_test(files: Files, spec: TokenizerSpec) -> Repeat | str:
    """A function that asks the model to repeat tokens, or the reason why there is none."""
    if not find_spec("torch"):
        return f"asking the model needs torch ({how_to_install('adapt')})"
    from tokenloom.modelling.repeat_test import RepeatTest

    tokenizer = spec.backend()
    start = [index for index in map(tokenizer.token_to_id, spec.wrapping[0]) if index is not None]
    try:
        return RepeatTest(files, tokenizer, start).repeat
    except Exception as error:  # transformers raises every kind, and the ranking is worth having
        return first_line(error).rstrip(".")
