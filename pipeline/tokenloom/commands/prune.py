"""`tokenloom prune`: a pretrained model and a corpus in, the model with fewer tokens out."""

from dataclasses import replace

from tokenloom.adapt.pruning import check_size, protected_tokens, prune_vocabulary, token_counts
from tokenloom.adapt.weights.model import protected_ids
from tokenloom.commands import adaptation
from tokenloom.commands.run import Run
from tokenloom.config.adapting import PruneConfig
from tokenloom.runtime.child import Child
from tokenloom.trainers.terms import read_terms
from tokenloom.views.summary import AdaptationSummary


def prune(config: PruneConfig, run: Run) -> AdaptationSummary:
    keep = read_terms(config.keep, "keep")
    config = replace(config, keep=keep or None)
    adaptation.check_keys(config, run)
    adaptation.require_text(config, "prune")
    base = adaptation.open_base(config, run)
    tokenizer = base.tokenizer
    reasons = protected_tokens(tokenizer, keep, protected_ids(base.model) if base.model else ())
    check_size(config.vocab_size, tokenizer.size, reasons)
    inputs = adaptation.check_corpus(config, run, tokenizer)
    assert inputs

    with adaptation.start_adapting("prune", config, run, inputs) as job:
        corpus = adaptation.read_corpus(inputs, job)
        with Child() as verifier:  # its imports use a core that pruning leaves idle
            with run.progress.stage("Pruning"):
                added, protected = tokenizer.spec.added_texts, set().union(*reasons.values())
                counts = token_counts(tokenizer, corpus.words(added, job.budget.threads))
                change = prune_vocabulary(tokenizer, counts, protected, config.vocab_size)
            return adaptation.write_model_folder(base, change, corpus, job, verifier)
