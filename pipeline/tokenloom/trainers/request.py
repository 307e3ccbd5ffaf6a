"""What every method is asked for, and what it gives back."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.running import RunningText
from tokenloom.counts.words import Words
from tokenloom.runtime.progress import Report
from tokenloom.text.layout import Layout

Engine = Literal["tokenizers", "native"]

LONGEST_PIECE = 16
"""In units of the alphabet, for the methods that prune, unless the user says otherwise."""


@dataclass(frozen=True)
class Request:
    model: ModelConfig
    layout: Layout
    slots: int
    """The vocabulary's size without its added tokens."""
    added: Collection[str]
    """The added tokens, which take no slot and are never learned."""
    engine: Engine
    threads: int
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the words' bytes, for each group, in the order in which `Words.groups` numbers them."""
    running_text: RunningText | None = None
    parallel: Mapping[str, Words] = field(default_factory=dict)
    report: Report = field(default=lambda done: None)


@dataclass(frozen=True)
class Vocabulary:
    """At most `slots` tokens, in the order of their ids."""

    tokens: list[str]
    merges: list[tuple[str, str]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)


def supply(
    slots: int, attempt: Callable[[int], tuple[Vocabulary, bool]], *, spare: int = 0
) -> Vocabulary:
    """Ask for more and more, until enough survive an attempt's filters or the words run out.

    `attempt(n)` learns n tokens and keeps at most `slots`. It also says whether it found all n.
    """
    asked = slots + spare
    while True:
        vocabulary, found_all = attempt(asked)
        if len(vocabulary.tokens) >= slots or not found_all:
            return vocabulary
        asked = slots + max(4 * (asked - slots), 2 * (slots - len(vocabulary.tokens)))
