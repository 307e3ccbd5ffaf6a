"""Make given terms single tokens, at the start of a text and after a space."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import regex
from tokenizers import Tokenizer

from tokenloom.text.byte_level import CHAR_OF_BYTE, to_bytes
from tokenloom.text.parts import METASPACE, pieces, word_splitter
from tokenloom.text.pipeline import pipeline_of
from tokenloom.trainers.growth import Growth

_UNSPACED = regex.compile(r"[\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}]")
_SPACES = (" ", METASPACE, CHAR_OF_BYTE[ord(" ")])
_NAMED = 20


@dataclass
class Terms:
    forms: dict[str, str] = field(default_factory=dict)
    """Each pre-token that is to be one token, and its term."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each term that can't be one token, and why."""


def plan_terms(spec: dict[str, Any], terms: Iterable[str]) -> Terms:
    """What the text pipeline makes of the terms. The vocabulary plays no part in this."""
    pipeline, planned = pipeline_of(spec), Terms()
    splitter = word_splitter(pipeline.normalizers, pipeline.splits)
    added = [token["content"] for token in spec["added_tokens"]]
    longest = spec["model"].get("max_input_chars_per_word")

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
                parts = " ".join(repr(shown(piece)) for piece in cut[:6]) + " …" * (len(cut) > 6)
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
    lead = "".join(pieces(splitter, "a"))
    first, *rest = pieces(splitter, f"a {term}")
    running = [piece for piece in (first.removeprefix(lead), *rest) if piece]
    return {"": pieces(splitter, term), "after a space ": running}


class Joiner:
    """Adds to a `Growth` what makes each of some pre-tokens one token."""

    def __init__(self, growth: Growth, words: Iterable[str]) -> None:
        self._growth = growth
        symbols = dict.fromkeys(symbol for word in words for symbol in growth.symbols(word))
        model = growth.model_knowing([each for each in symbols if each not in growth.old])
        self._model = Tokenizer.from_str(json.dumps({"model": model})).model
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


def join_terms(growth: Growth, joiner: Joiner, terms: Terms) -> list[str]:
    """Returns notes on the terms that are not one token, and on what the others took."""
    refused = dict(terms.refused)
    # A bare or short form may be a step to another, which then needs fewer helpers.
    for form in sorted(terms.forms, key=lambda form: (form.startswith(_SPACES), len(form))):
        if not joiner.join(form):
            refused.setdefault(terms.forms[form], "its spelling is taken by another kind of token")
    notes = []
    if refused:
        named = [f"{term!r} ({why})" for term, why in refused.items()]
        notes.append(f"These words can't be one ordinary token: {'; '.join(named)}.")
    whole = {form + growth.suffix for form in terms.forms}
    if helpers := [token for token in growth.new if token not in whole]:
        notes.append(
            f"The words took {len(growth.new):,} tokens, {len(helpers):,} of them helpers that "
            f"they are built from: {_listed([growth.data(token) for token in helpers])}."
        )
    return notes


def _listed(tokens: Sequence[bytes]) -> str:
    named = [f"'{data.decode(errors='backslashreplace')}'" for data in tokens[:_NAMED]]
    return ", ".join(named) + ", …" * (len(tokens) > _NAMED)
