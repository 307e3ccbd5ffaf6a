"""`tokenloom extend`: a pretrained model in, the same with more tokens out."""

from dataclasses import replace
from pathlib import Path

from tokenloom.adapt.change import Change
from tokenloom.adapt.corpus import CountedCorpus, first_documents
from tokenloom.adapt.extension import (
    check_extendable,
    with_ban_note,
    with_learned_tokens,
    with_terms_joined,
    with_tokens_from,
)
from tokenloom.adapt.slots import with_last_ids_moved, with_size_kept
from tokenloom.adapt.specials import change_specials, free_slots_hint, with_markers
from tokenloom.adapt.split_repair import split_warning, with_repair_note, with_repaired_split
from tokenloom.adapt.weights.model import protected_ids
from tokenloom.adapt.word_ids import token_counts
from tokenloom.commands import adaptation
from tokenloom.commands.run import Run
from tokenloom.config.adapting import ExtendConfig
from tokenloom.errors import UserError
from tokenloom.export.runtimes import require_runtimes
from tokenloom.folder.configured import check_loadable
from tokenloom.runtime.child import Child
from tokenloom.tokenizer.layout import layout_of
from tokenloom.trainers.limits import Limits, read_ban
from tokenloom.trainers.terms import read_terms
from tokenloom.trainers.word_sets import terms_of_sets
from tokenloom.views.summary import AdaptationSummary

_REPAIR_UNDONE = "Leave repair_split out, or pass weights=false for the tokenizer alone."
_FEWER_RUNTIMES = (
    "If tokenloom export takes the base, leave out the key that changes this; else that runtime."
)
_COUNT_REPAIRED = (
    "Write the repaired split with weights=false out=DIR, then run tokenloom count base=DIR."
)


def extend(config: ExtendConfig, run: Run) -> AdaptationSummary:
    """New ids go to special tokens, markers, another tokenizer's tokens, learned ones and terms."""
    terms, markers = read_terms(config.words, "words"), read_terms(config.markers, "markers")
    ban = read_ban(config.ban)
    config = replace(config, words=terms or None, markers=markers, ban=ban.patterns or None)
    if config.tokens_from and (local := Path(config.tokens_from).expanduser()).exists():
        config = replace(config, tokens_from=str(local.resolve()))  # a repeat may run elsewhere
    adaptation.check_keys(config, run)
    if config.new_tokens:
        adaptation.require_text(config, "new_tokens")
    elif config.scripts and not config.tokens_from:
        raise UserError("scripts limits the tokens that are learned. Set new_tokens too.")
    base = adaptation.open_base(config, run)
    check_extendable(base.tokenizer.spec, config.scripts)

    change = change_specials(base.tokenizer, config.specials, config.chat)
    if hint := free_slots_hint(base.tokenizer, change.tokenizer):
        change = replace(change, notes=(*change.notes, hint))
    if change.chat and config.chat.template:  # a repeat must not depend on the file
        config = replace(config, chat=replace(config.chat, template=change.chat.template))
    if config.repair_split:
        change = with_repaired_split(change)
    change = with_markers(change, base.tokenizer, markers)
    now = change.tokenizer
    terms += terms_of_sets(config.word_sets, now.spec, now.templates.values(), now.roles)
    ban.spare_terms(terms)
    ban.spare(
        sorted({*now.spec.added_texts} - {*base.tokenizer.spec.added_texts}), "an added token"
    )
    limits = Limits(config.model, ban, layout_of(now.spec))
    if config.tokens_from:
        lender = run.load([config.tokens_from])[0].spec
        change = with_tokens_from(change, lender, config.scripts, limits)
    if not config.new_tokens:
        _require_change(base, with_terms_joined(change, terms, limits), config)
    if base.model:
        check_loadable(base.tokenizer, change.tokenizer, base.model.config, _REPAIR_UNDONE)
    require_runtimes(config.runtimes, change.tokenizer, remedy=_FEWER_RUNTIMES)
    spec = change.tokenizer.spec
    remedy = "" if spec.has_pipeline_of(base.tokenizer.spec) else _COUNT_REPAIRED
    counted_by = change.tokenizer if config.new_tokens or config.keep_size else None
    inputs = adaptation.check_corpus(config, run, counted_by, remedy)

    with adaptation.start_adapting("extend", config, run, inputs) as job:
        if hint and (inputs or base.model):  # the summary is a while away
            run.progress.warn(hint)
        # A split that caps the gain is named before counting, if the first documents show it.
        shards = inputs.shards if inputs and config.new_tokens else []
        if warned := shards and split_warning(spec, first_documents(shards)):
            run.progress.warn(warned)
        corpus = adaptation.read_corpus(inputs, job) if inputs else None
        if corpus and config.new_tokens and (caution := split_warning(spec, corpus.test_texts)):
            change = replace(change, notes=(caution, *change.notes))
            if not warned:
                run.progress.warn(caution)
        with Child() as verifier:  # its imports use a core that learning leaves idle
            change = with_repair_note(
                change, base.tokenizer.spec, corpus.test_texts if corpus else None
            )
            if corpus and config.new_tokens:
                change = with_learned_tokens(
                    change, corpus, config, limits, job.budget.threads, run.progress
                )
            change = _in_place(with_terms_joined(change, terms, limits), base, corpus, terms, job)
            change = with_ban_note(change, base.tokenizer.spec, ban)
            noted = require_runtimes(
                config.runtimes, change.tokenizer, run=True, remedy=_FEWER_RUNTIMES
            )
            change = replace(change, notes=(*change.notes, *noted))
            comparison = adaptation.Comparison(terms=(*terms, *markers))
            return adaptation.write_model_folder(base, change, corpus, job, verifier, comparison)


def _in_place(
    change: Change,
    base: adaptation.Base,
    corpus: CountedCorpus | None,
    terms: tuple[str, ...],
    job: adaptation.AdaptationRun,
) -> Change:
    """Give the new tokens their final ids, where those are not the ones after all others."""
    if getattr(job.config, "keep_size", False):
        spec, named = change.tokenizer.spec, protected_ids(base.model) if base.model else ()
        with job.run.progress.stage("Freeing slots"):
            words = corpus and corpus.words(spec.added_texts, job.budget.threads)
            return with_size_kept(change, token_counts(spec, words) if words else {}, terms, named)
    if base.model and (first := base.model.first_control_id) is not None:
        return with_last_ids_moved(change, first)
    return change


def _require_change(base: adaptation.Base, change: Change, config: ExtendConfig) -> None:
    pads = base.model and base.model.rows % (config.pad_to_multiple_of or 1)
    if change.tokenizer != base.tokenizer or config.specials.eod != "base" or pads:
        return
    why = ""
    if config.words or config.word_sets:
        why = f" {change.notes[-1] if change.notes else 'Each of words is one token.'}"
    elif config.tokens_from:
        why = " The base has every token of tokens_from that its text pipeline can give."
    elif config.repair_split:
        why = " The base's split needs no repair."
    raise UserError(
        f"extend would change nothing.{why}\n"
        "Set new_tokens with a corpus, or words, specials or chat that the base lacks."
    )
