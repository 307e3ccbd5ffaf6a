"""Give a tokenizer more tokens, learned from a corpus or joined from a list of terms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from tokenloom.adapt.borrowed_tokens import borrow_tokens
from tokenloom.adapt.change import Change
from tokenloom.adapt.corpus import CountedCorpus
from tokenloom.config.adapting import ExtendConfig
from tokenloom.counts.words import Words, few_documents
from tokenloom.errors import UserError, listed, plural
from tokenloom.runtime.progress import Progress, Report
from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.tokenizer.layout import Layout, require_subwords
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.tokenizer.scripts import Scripts
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.limits import NO_LIMITS, Ban, Limits, banned_ids, named_limits
from tokenloom.trainers.symbols import count_symbols, unwanted_characters
from tokenloom.trainers.terms import TermJoiner, join_terms, plan_terms
from tokenloom.trainers.word_sets import taken_for_a_space


@dataclass(frozen=True)
class NewTokens:
    """A tokenizer that has grown, and what its new tokens were made of."""

    spec: TokenizerSpec
    """It lists every id in its vocabulary, the new ones after all old ones."""
    pieces: dict[int, tuple[int, ...]]
    """From each new id to the old ids that its text had: none, if the base dropped that text."""
    notes: tuple[str, ...] = ()


def with_learned_tokens(
    change: Change,
    corpus: CountedCorpus,
    config: ExtendConfig,
    limits: Limits,
    threads: int,
    progress: Progress,
) -> Change:
    """`change`, followed by `config.new_tokens` tokens that are learned from the corpus."""
    spec = change.tokenizer.spec
    with progress.stage("Preparing words"):
        words = corpus.words(spec.added_texts, threads, min_documents=limits.keys.min_documents)
    for warning in few_documents(corpus.counts, corpus.shares, limits.keys.min_documents):
        progress.warn(warning)
    with progress.stage("Learning", config.new_tokens, "merges") as report:
        learned = learn_tokens(
            spec,
            words,
            new_tokens=config.new_tokens,
            scripts=config.scripts,
            limits=limits,
            threads=threads,
            report=report,
        )
    return _with_tokens(change, learned)


def with_terms_joined(change: Change, terms: Sequence[str], limits: Limits) -> Change:
    """`change`, followed by the tokens that make each term one token."""
    return (
        _with_tokens(change, add_terms(change.tokenizer.spec, terms, limits)) if terms else change
    )


def with_tokens_from(
    change: Change, lender: TokenizerSpec, scripts: Sequence[str], limits: Limits
) -> Change:
    """`change`, followed by the ordinary tokens of `lender` that it lacks."""
    spec = with_every_id(change.tokenizer.spec)
    growth = GrowingVocabulary(spec, limits.allows)
    notes = borrow_tokens(growth, spec, lender, scripts, limits)
    return _with_tokens(change, _new_tokens(growth, notes))


def with_ban_note(change: Change, base: TokenizerSpec, ban: Ban) -> Change:
    """Say that the ban leaves the base's own tokens alone."""
    if not (banned := banned_ids(base, ban)):
        return change
    note = (
        f"ban matches {plural(len(banned), 'token')} of the base, which extend keeps: "
        f"{listed(list(map(repr, banned.values())), 5, rest=', …')}. prune can remove tokens."
    )
    return replace(change, notes=(*change.notes, note))


def check_extendable(spec: TokenizerSpec, scripts: Sequence[str]) -> None:
    """Refuse a model that has no subwords, and an unknown name of a script."""
    require_subwords(spec)
    if scripts:
        Scripts(scripts)


def learn_tokens(
    spec: TokenizerSpec,
    words: Words,
    *,
    new_tokens: int,
    scripts: Sequence[str] = (),
    limits: Limits = NO_LIMITS,
    threads: int = 1,
    report: Report = lambda done: None,
) -> NewTokens:
    """Learn exactly `new_tokens` more tokens. `words` were counted with the pipeline of `spec`."""
    from tokenloom.adapt.continued_merges import grow, segment  # it imports Numba

    growth, allowed = GrowingVocabulary(with_every_id(spec)), Scripts(scripts) if scripts else None
    layout = Layout((), (), pipeline_of(spec).maps_bytes, byte_fallback=growth.falls_back)
    layout = replace(layout, continuation_prefix=growth.prefix, end_of_word_suffix=growth.suffix)
    symbols = count_symbols(words, layout)
    unknown = {symbol: count for symbol, count in symbols.items() if symbol not in growth}

    limits = replace(limits, layout=replace(layout, decoders=spec.decoders))
    unwanted = _unwanted_symbols(unknown, words, symbols, limits)
    longest = limits.keys.max_token_length or math.inf

    def wanted(token: str) -> bool:
        if token in unwanted or len(growth.bare(token)) > longest:
            return False
        return allowed is None or allowed.include(growth.bytes_of(token))

    segmented = segment(words, layout, growth.model_knowing(list(unknown)), threads)
    steps = grow(
        growth,
        segmented,
        unknown=unknown,
        merges=new_tokens,
        wanted=wanted,
        limits=limits,
        report=report,
    )
    if (found := len(list(islice(steps, new_tokens)))) < new_tokens:
        within = f" in {', '.join(scripts)}" if scripts else ""
        within += named_limits(limits.keys, limits.ban)
        remedy = f"set new_tokens={found}" if found else "check scripts and the corpus"
        raise UserError(
            f"The corpus supplies only {found:,} new tokens{within}, not {new_tokens:,}. "
            f"Add text, or {remedy}."
        )
    return _new_tokens(growth, _still_unknown(growth, unknown))


def _unwanted_symbols(
    unknown: Mapping[str, int], words: Words, symbols: Iterable[str], limits: Limits
) -> set[str]:
    """Of the symbols that the base lacks, the banned ones, and rare ones that bytes can spell."""
    unwanted = {s for s, ok in zip(unknown, limits.allowed(list(unknown)), strict=True) if not ok}
    layout = limits.layout
    if layout.byte_fallback and not (layout.on_bytes or layout.continuation_prefix):
        points = np.array(sorted({ord(symbol[0]) for symbol in symbols}), int)
        unwanted.update(map(chr, unwanted_characters(words, points, limits)))
    return unwanted


def add_terms(spec: TokenizerSpec, terms: Sequence[str], limits: Limits = NO_LIMITS) -> NewTokens:
    """Make each term one token, at the start of a text and after a space, where that can be."""
    growth = GrowingVocabulary(with_every_id(spec), limits.for_terms.allows)
    planned = plan_terms(spec, terms)
    for term in terms:
        if term.isspace() and taken_for_a_space(spec, term):
            planned.refused[term] = (
                "the text pipeline takes it for a space; list it in markers instead"
            )
            planned.forms = {form: its for form, its in planned.forms.items() if its != term}
        elif term.strip() not in ("", term.strip(" ")):
            why = "it is taken without the line end or tab at its edge; markers keep those"
            planned.refused.setdefault(term, why)
    return _new_tokens(growth, join_terms(growth, TermJoiner(growth, planned.forms), planned))


def _with_tokens(change: Change, new: NewTokens) -> Change:
    pieces = dict(change.pieces)
    for index, parts in new.pieces.items():
        # Only the base's ids have rows, so a part that is new itself gives way to its own pieces.
        pieces[index] = tuple(old for part in parts for old in change.pieces.get(part, (part,)))
    tokenizer = replace(change.tokenizer, spec=new.spec, size=len(change.kept) + len(pieces))
    return replace(change, tokenizer=tokenizer, pieces=pieces, notes=change.notes + new.notes)


def _new_tokens(growth: GrowingVocabulary, notes: Sequence[str]) -> NewTokens:
    pieces = dict(enumerate(growth.new.values(), growth.first_id))
    return NewTokens(growth.spec(), pieces, tuple(notes))


def _still_unknown(growth: GrowingVocabulary, unknown: Mapping[str, int]) -> list[str]:
    lost = {symbol: count for symbol, count in unknown.items() if symbol not in growth}
    if not lost or growth.falls_back:
        return []
    commonest = sorted(lost, key=lost.__getitem__, reverse=True)
    shown = [repr(growth.bytes_of(each).decode(errors="backslashreplace")) for each in commonest]
    return [
        f"The corpus has {len(lost):,} symbols, {sum(lost.values()):,} times in all, that the base "
        f"can't spell and that got no token: {listed(shown, 5, rest=', …')}."
    ]
