"""Extend a tokenizer: the specials take the first new ids, then learned tokens, then terms."""

from dataclasses import dataclass, replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.corpus import Corpus
from tokenloom.adapt.learning import Learned, add_terms, ids_changed, learn_tokens, repaired
from tokenloom.adapt.source import Made, Source
from tokenloom.adapt.specials import with_specials
from tokenloom.adapt.spelling import Speller
from tokenloom.config.commands import ExtendConfig
from tokenloom.protocol.chat import Chat
from tokenloom.runtime.progress import Progress
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.terms import read_terms

_GROUPS_NAMED = 8


@dataclass(frozen=True)
class Draft:
    """All that needs no corpus but the terms, which are joined from what is learned."""

    base: Pretrained
    source: Source
    chat: Chat | None
    stop_tokens: tuple[str, ...]
    repaired: bool
    notes: tuple[str, ...]


def drafted(base: Source, config: ExtendConfig) -> Draft:
    """Every id of `base` must be in its model's vocabulary."""
    marked = with_specials(base, config.specials, config.chat)
    tokenizer, notes = marked.source.tokenizer, marked.notes
    spec = repaired(tokenizer.spec) if config.repair_split else tokenizer.spec
    is_repaired = spec["pre_tokenizer"] != tokenizer.spec["pre_tokenizer"]
    if config.repair_split and not is_repaired:
        notes += ("The base's split keeps marks with their letters, so it needs no repair.",)
    source = Source(replace(tokenizer, spec=spec), marked.source.settings)
    return Draft(base.tokenizer, source, marked.chat, marked.stop_tokens, is_repaired, notes)


def extended(
    draft: Draft, config: ExtendConfig, corpus: Corpus | None, threads: int, progress: Progress
) -> Made:
    base, tokenizer = draft.base, draft.source.tokenizer
    specials = [token for token in tokenizer.spec["added_tokens"] if token["id"] >= base.size]
    spell = Speller(base) if specials else None
    pieces = {token["id"]: spell(token["content"].encode()) for token in specials if spell}
    grown = Learned(tokenizer.spec, pieces, draft.notes + _repair_notes(draft, corpus))
    if config.new_tokens and corpus:
        with progress.stage("Preparing words"):
            added = [token["content"] for token in tokenizer.spec["added_tokens"]]
            words = corpus.words(added, threads)
        with progress.stage("Learning", config.new_tokens, "merges") as report:
            learned = learn_tokens(
                grown.spec,
                words,
                new_tokens=config.new_tokens,
                scripts=config.scripts,
                threads=threads,
                report=report,
            )
        grown = _followed_by(grown, learned)
    if terms := read_terms(config.words, "words"):
        grown = _followed_by(grown, add_terms(grown.spec, terms))
    change = Change(
        replace(tokenizer, spec=grown.spec, size=base.size + len(grown.pieces)),
        kept={index: index for index in range(base.size)},
        pieces=grown.pieces,
        stop_tokens=draft.stop_tokens,
        notes=grown.notes,
    )
    return Made(change, draft.source.settings, draft.chat)


def _followed_by(first: Learned, then: Learned) -> Learned:
    """Only the base's ids have rows, so a piece that is new itself is spelt out."""
    pieces = {
        index: tuple(old for piece in its for old in first.pieces.get(piece, (piece,)))
        for index, its in then.pieces.items()
    }
    return Learned(then.spec, first.pieces | pieces, first.notes + then.notes)


def _repair_notes(draft: Draft, corpus: Corpus | None) -> tuple[str, ...]:
    if not draft.repaired:
        return ()
    note = (
        "repair_split can change the ids of text with combining marks, as in Indic scripts, Thai, "
        "pointed Arabic and Hebrew, and decomposed accents. It changes no other text."
    )
    if not corpus:
        return (note,)
    spec = draft.source.tokenizer.spec
    unrepaired = spec | {"pre_tokenizer": draft.base.spec["pre_tokenizer"]}
    shares = ids_changed(unrepaired, spec, corpus.measured)
    most = sorted(filter(shares.__getitem__, shares), key=shares.__getitem__, reverse=True)
    named = ", ".join(
        f"{shares[group]:.1%}" + f" of {group}" * (len(shares) > 1)
        for group in most[:_GROUPS_NAMED]
    )
    more = ", and others" * (len(most) > _GROUPS_NAMED)
    return (
        f"{note} Documents measured whose ids the repair alone changes: {named or 'none'}{more}.",
    )
