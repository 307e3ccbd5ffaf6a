"""Give a `tokenizer.json` more tokens, from a corpus or from a list of terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.tokenizer.layout import Layout, require_subwords
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.tokenizer.scripts import Scripts
from tokenloom.trainers.symbols import count_symbols
from tokenloom.trainers.terms import TermJoiner, join_terms, plan_terms


@dataclass(frozen=True)
class Learned:
    spec: dict[str, Any]
    """Pinned, with the new tokens after all old ids."""
    pieces: dict[int, tuple[int, ...]]
    """From each new id to the old ids that its text had: none, if the base dropped that text."""
    notes: tuple[str, ...] = ()


def check_extendable(spec: dict[str, Any], scripts: Sequence[str]) -> None:
    require_subwords(spec)
    if scripts:
        Scripts(scripts)


def learn_tokens(
    spec: dict[str, Any],
    words: Words,
    *,
    new_tokens: int,
    scripts: Sequence[str] = (),
    threads: int = 1,
    report: Report = lambda done: None,
) -> Learned:
    """Exactly `new_tokens` more. `words` were counted with the pipeline of `spec`."""
    from tokenloom.adapt.learning.continued import grow  # these two import Numba
    from tokenloom.adapt.learning.segments import segment

    growth, owners = GrowingVocabulary(with_every_id(spec)), Scripts(scripts) if scripts else None
    on_bytes = pipeline_of(spec).maps_bytes
    layout = Layout((), (), on_bytes, growth.falls_back, "kept", growth.prefix, growth.suffix)
    symbols = count_symbols(words, layout)
    unknown = {symbol: count for symbol, count in symbols.items() if symbol not in growth}

    def wanted(token: str) -> bool:
        return owners is None or owners.own(growth.data(token))

    segmented = segment(words, layout, growth.model_knowing(list(unknown)), threads)
    steps = grow(growth, segmented, unknown=unknown, merges=new_tokens, wanted=wanted)
    for _ in islice(steps, new_tokens):
        report(len(growth.new))
    if (found := len(growth.new)) < new_tokens:
        within = f" in {', '.join(scripts)}" if scripts else ""
        remedy = f"set new_tokens={found}" if found else "check scripts and the corpus"
        raise UserError(
            f"The corpus supplies only {found:,} new tokens{within}, not {new_tokens:,}. "
            f"Add text, or {remedy}."
        )
    return _learned(growth, _still_unknown(growth, unknown))


def add_terms(spec: dict[str, Any], terms: Sequence[str]) -> Learned:
    """Make each term one token, at the start of a text and after a space, where that can be."""
    growth, planned = GrowingVocabulary(with_every_id(spec)), plan_terms(spec, terms)
    return _learned(growth, join_terms(growth, TermJoiner(growth, planned.forms), planned))


def _learned(growth: GrowingVocabulary, notes: Sequence[str]) -> Learned:
    pieces = dict(enumerate(growth.new.values(), growth.first_id))
    return Learned(growth.spec(), pieces, tuple(notes))


def _still_unknown(growth: GrowingVocabulary, unknown: Mapping[str, int]) -> list[str]:
    lost = {symbol: count for symbol, count in unknown.items() if symbol not in growth}
    if not lost or growth.falls_back:
        return []
    commonest = sorted(lost, key=lost.__getitem__, reverse=True)[:5]
    named = ", ".join(
        repr(growth.data(each).decode(errors="backslashreplace")) for each in commonest
    )
    return [
        f"The corpus has {len(lost):,} symbols, {sum(lost.values()):,} times in all, that the base "
        f"can't spell and that got no token: {named}{', …' * (len(lost) > 5)}."
    ]
