"""Drop tokens by a ban, their scripts and a corpus. A text whose tokens all survive keeps them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.least_needed import (
    BY_COUNTS,
    Preference,
    least_needed,
    parts_of,
    with_ancestors,
    with_descendants,
)
from tokenloom.adapt.script_tokens import expected_use, tokens_of_scripts
from tokenloom.errors import UserError, listed, plural
from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat_check import written_texts
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.renumbering import referenced_ids, with_only
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.limits import Ban, banned_ids

_ALPHABET = "the alphabet"
# Of the tokens that are kept, the share from other scripts at which scripts=auto is worth naming.
_WASTED_SHARE = 0.05


@dataclass(frozen=True)
class PruningPlan:
    """What may go and what must stay, as far as that is known without counting."""

    base: ConfiguredTokenizer
    size: int | None
    """None to keep all that the ban leaves and the scripts need."""
    reasons: Mapping[str, set[int]]
    """The ids that stay whatever the corpus."""
    scripts: Sequence[str] = ()
    ours: frozenset[int] | None = None
    """The tokens of those scripts."""
    banned: frozenset[int] = frozenset()
    """The tokens that match the ban, and those that a BPE builds from them."""
    notes: tuple[str, ...] = ()

    def banning(self, ban: Ban, *, alone: bool) -> "PruningPlan":
        """With the tokens that match as the first to go. `alone`, nothing else drops any."""
        spec, size = self.base.spec, self.base.size
        if not (matched := banned_ids(spec, ban)):
            if alone:
                raise UserError("ban matches no token of the base, so prune would drop nothing.")
            return self
        letters = {_ALPHABET: _alphabet(spec) & matched.keys()}
        for reason, ids in (*self.reasons.items(), *letters.items()):
            ban.spare((matched[i] for i in sorted(ids & matched.keys())), f"needed for {reason}")
        parts = parts_of(spec) if spec.model.kind == "BPE" else {}
        banned = with_descendants(matched, parts)
        if self.size and self.size > size - len(banned):
            raise UserError(
                f"ban drops {plural(len(banned), 'token')}, which leaves fewer than "
                f"vocab_size={self.size}. Set it to at most {size - len(banned)}, or leave it out."
            )
        note = f"ban dropped {plural(len(matched), 'token')}"
        if built := [
            repr(spec.tokens[i].data.decode(errors="replace"))
            for i in sorted(banned - matched.keys())
        ]:
            note += f", and {len(built):,} built from them: {listed(built, 5, rest=', …')}"
        return replace(self, banned=frozenset(banned), notes=(f"{note}.",))

    def keeping(self, scripts: Sequence[str]) -> "PruningPlan":
        """With the tokens of these scripts as the last to go."""
        spec, reasons = self.base.spec, dict(self.reasons)
        parts = parts_of(spec) if spec.model.kind == "BPE" else {}
        ours = with_ancestors(tokens_of_scripts(spec, scripts) - self.banned, parts)
        protected = set().union(*reasons.values())
        reasons[_ALPHABET] = reasons[_ALPHABET] | ((_alphabet(spec) & ours) - protected)
        if self.size:
            check_size(self.size, self.base.size, reasons)
        elif len(ours | protected) == self.base.size:
            raise UserError(
                f"scripts=[{','.join(scripts)}] drops nothing: the base has no token to spare in "
                "any other. Set vocab_size too."
            )
        return replace(self, reasons=reasons, scripts=scripts, ours=frozenset(ours))

    def prune(self, counts: Mapping[int, int]) -> Change:
        """`counts` says how often the corpus uses each token."""
        base, protected = self.base, set().union(*self.reasons.values())
        banned = set(self.banned)
        if self.ours is None:
            size, order = (
                self.size or base.size - len(banned),
                Preference([banned] if banned else []),
            )
            return replace(prune_vocabulary(base, counts, protected, size, order), notes=self.notes)
        letters = _alphabet(base.spec) - protected
        others = set(range(base.size)) - self.ours - protected - letters
        # Without its letters a script is unknown, so they go next, if the corpus lacks them.
        first = (banned, others, letters - counts.keys())
        prior = expected_use(base.spec, self.ours, counts) if counts else {}
        change = prune_vocabulary(
            base, counts, protected, self.size or base.size - len(others), Preference(first, prior)
        )
        kept, named = set(change.kept.values()), listed(self.scripts) or "no script"
        notes = [f"Every token of {named} stays, so such text keeps its tokens."]
        if lost := len(self.ours - kept):
            notes = [f"Other scripts went first, and then {plural(lost, 'token')} of {named}."]
        elif banned:
            notes = [f"Every other token of {named} stays."]
        if (gone := len(letters - kept)) and not base.spec.model.byte_fallback:
            notes.append(f"{plural(gone, 'character')} of other scripts will now be unknown.")
        return replace(change, notes=(*self.notes, *notes))

    def suggestions(self, change: Change, scripts: Sequence[str]) -> list[str]:
        """Name scripts=auto, where it would keep many more tokens of the corpus's `scripts`."""
        spec = self.base.spec
        needed = tokens_of_scripts(spec, scripts).union(
            *(ids for why, ids in self.reasons.items() if why != _ALPHABET),
            (i for i in self.reasons[_ALPHABET] if not _can_go(spec, i)),
        )
        kept = set(change.kept.values())
        if (wasted := min(len(kept - needed), len(needed - kept))) < _WASTED_SHARE * len(kept):
            return []
        return [
            f"{wasted / len(kept):.0%} of the tokens that stay are of scripts that the corpus "
            f"hardly has. With scripts=auto, their places go to tokens of {listed(scripts)}."
        ]


def plan_pruning(
    base: ConfiguredTokenizer,
    size: int | None,
    keep: Sequence[str],
    named_by_model: Collection[int],
    *,
    by_script: bool,
) -> PruningPlan:
    """Refuse a size that can't be. To reach one `by_script`, other scripts' letters may go."""
    reasons = protected_tokens(base, keep, named_by_model, letters=not (size and by_script))
    if size:
        check_size(size, base.size, reasons)
    return PruningPlan(base, size, reasons)


def prune_vocabulary(
    base: ConfiguredTokenizer,
    counts: Mapping[int, int],
    protected: Collection[int],
    size: int,
    preference: Preference = BY_COUNTS,
) -> Change:
    """Keep `size` tokens, in their order. `counts` says how often the corpus uses each."""
    dropped = least_needed(base.spec, counts, protected, base.size - size, preference)
    survivors = [old for old in range(base.size) if old not in dropped]
    tokenizer = replace(base, spec=with_only(base.spec, survivors), size=len(survivors))
    return Change(tokenizer, kept=dict(enumerate(survivors)), pieces={})


def protected_tokens(
    base: LoadedTokenizer,
    keep: Sequence[str],
    named_by_model: Collection[int],
    *,
    letters: bool = True,
) -> dict[str, set[int]]:
    """The ids that must stay whatever the corpus, each under the first reason for that.

    Without `letters`, the alphabet is among them only as far as encoding fails without it.
    """
    spec, tokenizer, unknown = base.spec, base.spec.backend(), base.spec.model.unknown_id
    added = {token.id for token in spec.added_tokens}

    def ids_of(texts: Iterable[str]) -> set[int]:
        encodings = tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return {index for encoding in encodings for index in encoding.ids}

    written = [text for t in base.templates.values() for text in written_texts(t, base.roles)]
    reasons = {
        "special and added tokens": added
        | referenced_ids(spec)
        | ({unknown} if unknown is not None else set()),
        _ALPHABET: {i for i in _alphabet(spec) if letters or not _can_go(spec, i)},
        "the chat template": ids_of(written),
        "the model's configs": set(named_by_model),
        # Most words stand after a space, where they have other tokens.
        "keep": ids_of([*keep, *(f" {text}" for text in keep)]),
    }
    parts = parts_of(spec) if spec.model.kind == "BPE" else {}
    unclaimed, protected = set(range(base.size)), {}
    for reason, ids in reasons.items():
        protected[reason] = unclaimed & with_ancestors(ids, parts)
        unclaimed -= protected[reason]
    return protected


def check_size(size: int, before: int, protected: Mapping[str, Collection[int]]) -> None:
    if size >= before:
        raise UserError(
            f"vocab_size={size} drops nothing: the base has {before:,} tokens. Choose fewer."
        )
    if size < (least := sum(map(len, protected.values()))):
        needs = ", ".join(f"{len(ids):,} for {why}" for why, ids in protected.items() if ids)
        raise UserError(
            f"vocab_size={size} can't hold the tokens that must stay: {needs}.\n"
            f"Set vocab_size to at least {least}."
        )


def _can_go(spec: TokenizerSpec, letter: int) -> bool:
    """Whether text that has this token of the alphabet could be encoded without it."""
    is_byte = spec.maps_bytes or spec.tokens[letter].kind == "fallback"
    return not is_byte and (spec.model.byte_fallback or spec.model.unknown_id is not None)


def _alphabet(spec: TokenizerSpec) -> set[int]:
    """Single characters and bytes, and any piece without which some text would be unknown."""
    model, vocabulary = spec.model, spec.model.vocabulary
    prefix, suffix = model.prefix, model.suffix

    def letters(spelling: str) -> Sequence[str]:
        text = spelling.removesuffix(suffix) or spelling
        if not prefix:
            return text
        body = text.removeprefix(prefix) or text
        return [text.removesuffix(body) + body[:1], *(prefix + char for char in body[1:])]

    needed = {spelling for spelling in vocabulary if len(letters(spelling)) == 1}
    if model.byte_fallback:
        needed |= vocabulary.keys() & FALLBACK_TOKENS
    elif model.kind != "BPE":  # whose merges never meet a character that it lacks
        needed |= {piece for piece in vocabulary if not needed.issuperset(letters(piece))}
    return {vocabulary[spelling] for spelling in needed}
