"""`tokenloom prune`: a pretrained model and a corpus in, the model with fewer tokens out."""

from dataclasses import replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.corpus import CountedCorpus
from tokenloom.adapt.pruning import PruningPlan, plan_pruning
from tokenloom.adapt.script_tokens import AUTO, check_scripts, scripts_of
from tokenloom.adapt.trial import Trial
from tokenloom.adapt.weights.model import protected_ids
from tokenloom.adapt.word_ids import token_counts
from tokenloom.commands import adaptation
from tokenloom.commands.run import Run
from tokenloom.config.adapting import PruneConfig
from tokenloom.errors import UserError
from tokenloom.runtime.child import Child
from tokenloom.trainers.limits import read_ban
from tokenloom.trainers.terms import read_terms
from tokenloom.views.summary import AdaptationSummary


def prune(config: PruneConfig, run: Run) -> AdaptationSummary:
    keep, ban = read_terms(config.keep, "keep"), read_ban(config.ban)
    config = replace(config, keep=keep or None, ban=ban.patterns or None)
    if not (config.vocab_size or config.scripts or ban):
        raise UserError(
            "prune needs vocab_size (exactly len(tokenizer) afterwards), scripts to keep, or ban."
        )
    check_scripts(config.scripts)
    adaptation.check_keys(config, run)
    if config.scripts == AUTO or (config.vocab_size and not config.scripts):
        adaptation.require_text(config, "scripts=auto" if config.scripts else "prune")
    base = adaptation.open_base(config, run)
    named = protected_ids(base.model) if base.model else ()
    plan = plan_pruning(
        base.tokenizer, config.vocab_size, keep, named, by_script=bool(config.scripts)
    )
    plan = plan.banning(ban, alone=not (config.vocab_size or config.scripts))
    if config.scripts not in ((), AUTO):
        plan = plan.keeping(config.scripts)
    inputs = adaptation.check_corpus(config, run, base.tokenizer if config.vocab_size else None)

    with adaptation.start_adapting("prune", config, run, inputs) as job:
        corpus = adaptation.read_corpus(inputs, job) if inputs else None
        with Child() as verifier:  # its imports use a core that pruning leaves idle
            with run.progress.stage("Pruning"):
                change, trial = _pruned(plan, corpus, config, job.budget.threads)
            comparison = adaptation.Comparison(trial=trial)
            return adaptation.write_model_folder(base, change, corpus, job, verifier, comparison)


def _pruned(
    plan: PruningPlan, corpus: CountedCorpus | None, config: PruneConfig, threads: int
) -> tuple[Change, Trial | None]:
    if not corpus:
        return plan.prune({}), None
    written_in = scripts_of(corpus.samples(), corpus.shares)
    if config.scripts == AUTO:
        plan = plan.keeping(written_in)
    if not config.vocab_size:
        return plan.prune({}), None
    spec = plan.base.spec
    change = plan.prune(token_counts(spec, corpus.words(spec.added_texts, threads)))
    if not config.scripts:
        change = replace(change, notes=(*change.notes, *plan.suggestions(change, written_in)))
    if not (spared := corpus.spared()):
        return change, None
    tried = plan.prune(token_counts(spec, corpus.words(spec.added_texts, threads, spared)))
    dropped = frozenset(range(plan.base.size)).difference(tried.kept.values())
    return change, Trial(tried.tokenizer.spec, dropped, corpus.unseen_beside(spared))
