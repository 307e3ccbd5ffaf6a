"""`tokenloom check`: a tokenizer or model folder in, findings out."""

import hashlib
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from tokenloom.commands.run import Run
from tokenloom.config.commands import CheckConfig
from tokenloom.config.schema import CorpusConfig
from tokenloom.errors import UserError, first_line, how_to_install
from tokenloom.measure.checks.examine import Examined, examine
from tokenloom.measure.checks.finding import Finding, in_order
from tokenloom.measure.checks.labels import Labels
from tokenloom.measure.checks.undertrained import Repeat, rank_tokens, under_trained
from tokenloom.measure.comparison import compare
from tokenloom.pretrained.tensors import embeddings_of
from tokenloom.runtime.child import Child
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.redact import redact
from tokenloom.tokenizer.behaviour import behaviour_digest
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.legacy import tokens_of, wrapping_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.pipeline import TextPipeline, pipeline_of
from tokenloom.views.findings import Checked

# With one of these there is no telling which ids a text gets.
_CANNOT_ENCODE = {"encoding-fails", "colliding-ids"}


def findings_of(name: str) -> list[Finding]:
    """Those that need neither a corpus nor a download of weights, errors first."""
    return _examine(name, None, weights=False).findings


def check(config: CheckConfig, run: Run) -> Checked:
    progress = run.progress
    source, against = (run.loaded.get(n or "", n) for n in (config.tokenizer, config.against))
    if config.weights and not isinstance(source, str):
        raise UserError("weights=true reads a model's files. Give its folder or Hub id.")
    pipelines: list[TextPipeline] = []  # filled below, so that a mistake in the corpus shows first
    shards = _plan_corpus(config.corpus, run, pipelines)
    with progress.stage("Checking"):
        examined = _examine(source, against or None, weights=config.weights)
    findings, pretrained, other = list(examined.findings), examined.pretrained, examined.other

    asked = {"corpus": shards, "weights": config.weights, "against": other and not pretrained}
    skipped = [key for key, wanted in asked.items() if wanted]
    if pretrained and not _CANNOT_ENCODE & {finding.name for finding in findings}:
        skipped, labels = [], Labels(tokens_of(pretrained.spec))
        pipelines.append(pipeline_of(pretrained.spec))
        if shards:
            findings += _unseen(pretrained, labels, shards, progress)
        if config.weights:
            with progress.stage("Probing the weights"):
                findings.append(
                    _under_trained(Files(config.tokenizer), pretrained, labels, findings)
                )
    return Checked(
        (redact(config.tokenizer), config.against and redact(config.against)),
        in_order(findings),
        compare(pretrained, other) if pretrained and other else None,
        [_fingerprints(source, pretrained), _fingerprints(against, other)] if config.json else [],
        skipped,
        config.json,
    )


def _examine(source: Any, against: Any, *, weights: bool) -> Examined:
    if not isinstance(source, str) or not isinstance(against, str | None):
        return examine(source, against, weights)  # who has a loaded tokenizer has the imports too
    with Child() as child:
        return child.call(examine, source, against, weights)


def _fingerprints(source: Any, pretrained: Pretrained | None) -> dict[str, str | None]:
    """The first is the manifest's: the SHA-256 of the file."""
    file = Files(source).fetch("tokenizer.json") if isinstance(source, str) else None
    return {
        "fingerprint": hashlib.sha256(file.read_bytes()).hexdigest() if file else None,
        "behaviour": behaviour_digest(pretrained.spec) if pretrained else None,
    }


def _plan_corpus(corpus: CorpusConfig, run: Run, pipelines: Sequence[TextPipeline]) -> list[Any]:
    if corpus == CorpusConfig():
        return []
    if not (corpus.path or corpus.sources):
        raise UserError("check has no default corpus. Set corpus.path, or drop the corpus keys.")
    return run.plan_shards(corpus, partial(_cuts_cleanly, pipelines))


def _cuts_cleanly(pipelines: Sequence[TextPipeline], left: str, right: str) -> bool:
    return all(pipeline.splits_cleanly(left, right) for pipeline in pipelines)


def _unseen(
    pretrained: Pretrained, labels: Labels, shards: Sequence[Any], progress: Progress
) -> list[Finding]:
    from tokenloom.measure.checks.unseen import unseen_tokens

    sizes = [shard.size for shard in shards]
    with progress.stage("Encoding", None if None in sizes else sum(sizes), "bytes") as report:
        return list(unseen_tokens(pretrained, labels, shards, report))


def _under_trained(
    files: Files, pretrained: Pretrained, labels: Labels, findings: Sequence[Finding]
) -> Finding:
    if not (embeddings := embeddings_of(files)):
        raise UserError(f"{files.name} has no embedding under a known name. Drop weights=true.")
    unreachable = {t.id for f in findings if f.name == "unreachable-tokens" for t in f.tokens}
    ranked = rank_tokens(list(embeddings.values()), labels.tokens, unreachable)
    return under_trained(ranked, labels, _ask_model(files, pretrained))


def _ask_model(files: Files, pretrained: Pretrained) -> Repeat | str:
    if not find_spec("torch"):
        return f"asking the model needs torch ({how_to_install('adapt')})"
    from tokenloom.modelling.repeat_test import RepeatTest

    tokenizer = pretrained.spec.backend()
    start = list(map(tokenizer.token_to_id, wrapping_of(pretrained.spec["post_processor"])[0]))
    try:
        return RepeatTest(files, tokenizer, start).repeat
    except Exception as error:  # transformers raises every kind, and the ranking is worth having
        return first_line(error).rstrip(".")
