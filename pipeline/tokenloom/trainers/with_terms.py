"""Fit given terms into a learned vocabulary, in place of its last tokens."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from tokenloom.errors import UserError
from tokenloom.text.byte_level import FALLBACK_TOKENS
from tokenloom.trainers.growth import Growth
from tokenloom.trainers.request import Vocabulary
from tokenloom.trainers.terms import Joiner, join_terms, plan_terms


def with_terms(
    learned: Vocabulary,
    terms: Sequence[str],
    *,
    slots: int,
    spec_of: Callable[[Vocabulary], dict[str, Any]],
) -> tuple[Vocabulary, list[str]]:
    """A vocabulary of at most `slots` tokens, and notes. `spec_of` makes a `tokenizer.json`."""
    spec = spec_of(learned)
    planned, growth = plan_terms(spec, terms), Growth(spec)
    spare = [
        token
        for token in learned.tokens
        if len(growth.bare(token)) > 1 and not (growth.falls_back and token in FALLBACK_TOKENS)
    ]
    kept, dropped = learned, 0
    for attempt in count():
        joiner = Joiner(growth, planned.forms)
        notes = join_terms(growth, joiner, planned)
        excess = len(kept.tokens) + len(growth.new) - slots
        if excess <= 0:
            break
        if dropped == len(spare):
            added = len(spec["added_tokens"])
            raise UserError(
                f"vocab_size={slots + added} can't hold the alphabet and the words. "
                f"Set vocab_size to at least {slots + added + excess}, or give fewer words."
            )
        # A term may need the very tokens that go, so the steps grow.
        dropped = min(dropped + (excess << attempt // 2), len(spare))
        kept = _without(learned, set(spare[-dropped:]), growth)
        growth = Growth(spec_of(kept))

    for token in spare[len(spare) - dropped :]:  # give back what was dropped too many
        if len(kept.tokens) + len(growth.new) == slots:
            break
        parts = joiner.parts(token)
        if growth.joined(parts) == token and (len(parts) == 2 or growth.kind != "BPE"):
            joiner.join(token)
    scores = kept.scores and kept.scores | {token: growth.scores[token] for token in growth.new}
    return Vocabulary([*kept.tokens, *growth.new], [*kept.merges, *growth.merges], scores), notes


def _without(vocabulary: Vocabulary, gone: set[str], growth: Growth) -> Vocabulary:
    return Vocabulary(
        [token for token in vocabulary.tokens if token not in gone],
        [pair for pair in vocabulary.merges if gone.isdisjoint([*pair, growth.joined(pair)])],
        {token: score for token, score in vocabulary.scores.items() if token not in gone},
    )
