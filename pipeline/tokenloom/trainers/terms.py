"""Read the terms that `words` or `keep` lists, and make each a single token."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, pairwise

import regex
from tokenizers import Tokenizer

from tokenloom.errors import UserError, listed
from tokenloom.runtime.user_files import read_user_text
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS, to_bytes
from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import METASPACE, pretokens, word_splitter
from tokenloom.trainers.method import Vocabulary

MAX_TERM_CHARACTERS = 1000
_UNSPACED = regex.compile(r"[\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}]")
_SPACES = (" ", METASPACE, CHAR_OF_BYTE[ord(" ")])


def read_terms(
    value: str | tuple[str, ...] | None, key: str, noun: str = "term"
) -> tuple[str, ...]:
    """Each term once, in order. A string is a file with one a line, whose margins are dropped."""
    if isinstance(value, str):
        text = read_user_text(value, key, f"Name a file, or write a list: {key}=[a,b].")
        terms = [line.strip() for line in text.split("\n")]
        if not any(terms):
            raise UserError(f"{key}={value} holds no {noun}. Write one on each line.")
    else:
        terms = list(value or ())
    for number, term in enumerate(terms, 1):
        place = f"Line {number} of {value}" if isinstance(value, str) else f"Item {number} of {key}"
        if len(term) > MAX_TERM_CHARACTERS:
            raise UserError(
                f"{place} has {len(term):,} characters, and a {noun} at most "
                f"{MAX_TERM_CHARACTERS:,}. Give each {noun} by itself."
            )
        if "\0" in term or term.encode(errors="replace").decode() != term:
            raise UserError(f"{place} is not plain text. Write it in UTF-8.")
    return tuple(dict.fromkeys(term for term in terms if term))


@dataclass
class Terms:
    forms: dict[str, str] = field(default_factory=dict)
    """Each pre-token that is to be one token, and its term."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each term that can't be one token, and why."""


def plan_terms(spec: TokenizerSpec, terms: Iterable[str]) -> Terms:
    """What the text pipeline makes of the terms. The vocabulary plays no part in this."""
    pipeline, planned = pipeline_of(spec), Terms()
    splitter = word_splitter(pipeline.normalizers, pipeline.splits)
    added = spec.added_texts
    longest = spec.model.max_word_length

    def shown(piece: str) -> str:
        return to_bytes(piece).decode(errors="replace") if pipeline.maps_bytes else piece

    for term in terms:
        if inside := [text for text in added if text in term]:
            why = "is an added token" if term in inside else f"holds the added token {inside[0]!r}"
            planned.refused[term] = f"it {why}"
            continue
        for place, cut in _cuts(splitter, term.strip() or term).items():
            if len(cut) > 1 and shown(cut[0]) in (" ", METASPACE):
                cut = cut[1:]  # the split sets the space apart, and the term is still whole
            if len(cut) > 1:
                parts = " ".join(repr(shown(piece)) for piece in cut[:6])
                parts += " …" if len(cut) > 6 else ""
                planned.refused.setdefault(term, f"{place}the split cuts it into {parts}")
            elif not any(cut):
                planned.refused.setdefault(term, "the text pipeline drops it")
            elif longest and len(cut[0]) > longest:
                planned.refused[term] = f"WordPiece takes words of up to {longest} characters"
            else:
                planned.forms.setdefault(cut[0], term)
                if _UNSPACED.match(term):  # mostly met with no space before it
                    planned.forms.setdefault(cut[0].removeprefix(METASPACE), term)
    return planned


def _cuts(splitter: Tokenizer, term: str) -> dict[str, list[str]]:
    lead = "".join(pretokens(splitter, "a"))
    first, *rest = pretokens(splitter, f"a {term}")
    running = [piece for piece in (first.removeprefix(lead), *rest) if piece]
    return {"": pretokens(splitter, term), "after a space ": running}


class TermJoiner:
    """Adds to a `GrowingVocabulary` what makes each of some pre-tokens one token."""

    def __init__(self, growth: GrowingVocabulary, words: Iterable[str]) -> None:
        self._growth = growth
        symbols = dict.fromkeys(symbol for word in words for symbol in growth.symbols(word))
        model = growth.model_knowing([each for each in symbols if each not in growth.old])
        self._model = model.backend().model
        self._ranks: dict[tuple[str, str], int] = {}

    def parts(self, word: str) -> list[str]:
        """Its tokens under the old model and the merges added here."""
        return self._merged([token.value for token in self._model.tokenize(word)])

    def join(self, word: str) -> bool:
        """Whether it is one token afterwards."""
        growth, parts = self._growth, self.parts(word)
        whole = growth.joined(parts)
        if whole in growth.new or (len(parts) == 1 and whole in growth.old):
            return True
        if not growth.can_add(whole):
            return False
        for part in parts:
            if part not in growth:
                growth.add_symbol(part)
        # From the left, so that a helper is a beginning of the term, which few other words share.
        while growth.kind == "BPE" and len(parts) > 1:
            free = (pair for pair in pairwise(parts) if growth.can_add(growth.joined(pair)))
            if not (pair := next(free, None)):
                return False
            growth.join(pair)
            self._ranks[pair] = len(self._ranks)
            parts = self._merged(parts)
        if len(parts) > 1:
            growth.join(parts)
        return True

    def _merged(self, parts: list[str]) -> list[str]:
        while found := [
            (self._ranks[pair], at)
            for at, pair in enumerate(pairwise(parts))
            if pair in self._ranks
        ]:
            _, at = min(found)
            parts[at : at + 2] = [self._growth.joined(parts[at : at + 2])]
        return parts


def join_terms(growth: GrowingVocabulary, joiner: TermJoiner, terms: Terms) -> list[str]:
    """Returns notes on the terms that are not one token, and on what the others took."""
    refused = dict(terms.refused)
    # A bare or short form may be a step to another, which then needs fewer helpers.
    for form in sorted(terms.forms, key=lambda form: (form.startswith(_SPACES), len(form))):
        if not joiner.join(form):
            why = "its spelling is taken by another kind of token, or ban leaves no way to it"
            refused.setdefault(terms.forms[form], why)
    notes = []
    if refused:
        named = [f"{term!r} ({why})" for term, why in refused.items()]
        notes.append(f"These words can't be one ordinary token: {'; '.join(named)}.")
    whole = {form + growth.suffix for form in terms.forms}
    if helpers := [token for token in growth.new if token not in whole]:
        texts = [f"'{growth.bytes_of(t).decode(errors='backslashreplace')}'" for t in helpers]
        notes.append(
            f"The words took {len(growth.new):,} tokens, {len(helpers):,} of them helpers that "
            f"they are built from: {listed(texts, 20, rest=', …')}."
        )
    return notes


def with_terms(
    learned: Vocabulary,
    terms: Sequence[str],
    *,
    slots: int,
    spec_of: Callable[[Vocabulary], TokenizerSpec],
    allows: Callable[[str], bool],
) -> tuple[Vocabulary, list[str]]:
    """Fit the terms in, in place of the last tokens, and give notes. `spec_of` assembles one."""
    spec = spec_of(learned)
    planned, growth = plan_terms(spec, terms), GrowingVocabulary(spec, allows)
    spare = [
        token
        for token in learned.tokens
        if len(growth.bare(token)) > 1 and not (growth.falls_back and token in FALLBACK_TOKENS)
    ]
    kept, dropped = learned, 0
    for attempt in count():
        joiner = TermJoiner(growth, planned.forms)
        notes = join_terms(growth, joiner, planned)
        excess = len(kept.tokens) + len(growth.new) - slots
        if excess <= 0:
            break
        if dropped == len(spare):
            added = len(spec.added_tokens)
            raise UserError(
                f"vocab_size={slots + added} can't hold the alphabet and the words. "
                f"Set vocab_size to at least {slots + added + excess}, or give fewer words."
            )
        # A term may need the very tokens that go, so the steps grow.
        dropped = min(dropped + (excess << attempt // 2), len(spare))
        kept = _without(learned, set(spare[-dropped:]), growth)
        growth = GrowingVocabulary(spec_of(kept), allows)

    for token in spare[len(spare) - dropped :]:  # give back what was dropped too many
        if len(kept.tokens) + len(growth.new) == slots:
            break
        parts = joiner.parts(token)
        if growth.joined(parts) == token and (len(parts) == 2 or growth.kind != "BPE"):
            joiner.join(token)
    scores = kept.scores and kept.scores | growth.new_scores()
    tokens, merges = [*kept.tokens, *growth.new], [*kept.merges, *growth.merges]
    return replace(learned, tokens=tokens, merges=merges, scores=scores), notes


def _without(vocabulary: Vocabulary, gone: set[str], growth: GrowingVocabulary) -> Vocabulary:
    return replace(
        vocabulary,
        tokens=[token for token in vocabulary.tokens if token not in gone],
        merges=[
            pair for pair in vocabulary.merges if gone.isdisjoint([*pair, growth.joined(pair)])
        ],
        scores={token: score for token, score in vocabulary.scores.items() if token not in gone},
    )
