"""`tokenloom prune`: a pretrained model and a corpus in, the model with fewer tokens out."""

from dataclasses import replace

from tokenloom.adapt.corpus import Corpus
from tokenloom.adapt.pruning import check_size, protection, pruned, token_counts
from tokenloom.adapt.source import Made
from tokenloom.adapt.weights import protected_ids
from tokenloom.commands.adapt_planning import Plan, check_keys, open_base, plan_inputs, require_text
from tokenloom.commands.adapting import WRITES, run
from tokenloom.commands.configure import Setup
from tokenloom.config.roots.adapt import PruneConfig
from tokenloom.runtime.progress import Progress
from tokenloom.text.terms import read_terms

__all__ = ["WRITES", "plan", "run"]


def plan(setup: Setup[PruneConfig]) -> Plan:
    keep = read_terms(setup.config.keep, "keep")
    config = replace(setup.config, keep=keep or None)
    check_keys(setup)
    require_text(setup, "prune")
    base = open_base(setup)
    tokenizer = base.tokenizer
    protected = protection(tokenizer, keep, protected_ids(base.model) if base.model else ())
    check_size(config.vocab_size, tokenizer.size, protected)
    inputs = plan_inputs(setup, tokenizer)

    def make(corpus: Corpus | None, progress: Progress) -> Made:
        assert corpus and inputs
        with progress.stage("Pruning"):
            added = [token["content"] for token in tokenizer.spec["added_tokens"]]
            counts = token_counts(tokenizer, corpus.words(added, inputs.budget.threads))
            change = pruned(tokenizer, counts, set().union(*protected.values()), config.vocab_size)
        return Made(change, base.source.settings)

    return Plan("prune", config, base, inputs, make)
