"""`tokenloom prune`: a pretrained model and a corpus in, the model with fewer tokens out."""

from dataclasses import replace

from tokenloom.adapt.pruning import check_size, protection, pruned, token_counts
from tokenloom.adapt.source import Made
from tokenloom.adapt.weights import protected_ids
from tokenloom.commands.adapting import (
    check_keys,
    open_base,
    plan_inputs,
    read_corpus,
    require_text,
    write_model_folder,
)
from tokenloom.commands.run import Run
from tokenloom.config.commands import PruneConfig
from tokenloom.runtime.budget import plan_budget
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.terms import read_terms
from tokenloom.views.adaptation import Adaptation


def prune(config: PruneConfig, run: Run) -> Adaptation:
    keep = read_terms(config.keep, "keep")
    config = replace(config, keep=keep or None)
    check_keys(config, run)
    require_text(config, "prune")
    base = open_base(config, run)
    tokenizer = base.tokenizer
    protected = protection(tokenizer, keep, protected_ids(base.model) if base.model else ())
    check_size(config.vocab_size, tokenizer.size, protected)
    inputs = plan_inputs(config, run, tokenizer)

    budget = plan_budget(config.threads, None)
    with run.start((config, inputs and inputs.identity), budget) as workspace:
        corpus = read_corpus(config, inputs, run, workspace, budget)
        assert corpus
        with Child() as child:
            with run.progress.stage("Pruning"):
                counts = token_counts(
                    tokenizer, corpus.words(tokenizer.spec.added_texts, budget.threads)
                )
                change = pruned(
                    tokenizer, counts, set().union(*protected.values()), config.vocab_size
                )
            made = Made(change, base.source.settings)
            return write_model_folder("prune", config, run, workspace, child, base, corpus, made)
