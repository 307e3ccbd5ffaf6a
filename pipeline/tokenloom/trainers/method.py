"""What a method declares, what it is given to train on, and what it gives back."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from tokenloom.config.schema import ModelConfig
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.layout import LONGEST_BYTE_WORD, Layout
from tokenloom.tokenizer.model import ModelKind
from tokenloom.tokenizer.pipeline import TextPipeline

if TYPE_CHECKING:
    from tokenloom.counts.words import RunningText, Words
    from tokenloom.trainers.limits import Limits

Engine = Literal["tokenizers", "native"]
Keys = TypeVar("Keys", bound=ModelConfig, covariant=True)

LONGEST_PIECE = 16
"""In units of the alphabet, for the methods that prune, unless the user says otherwise."""


@dataclass(frozen=True)
class Memory:
    """The bytes that training holds for each distinct word, and for each byte of those words.

    These are estimates, which cover a method on random words.
    """

    per_word: int = 0
    per_byte: int = 0


@dataclass(frozen=True)
class StockTrainer:
    """What the `tokenizers` library's own trainer for a method takes, and can do."""

    memory: Memory
    quick_below: int | None = None
    """The corpus size from which it is slow, if that is less than for BPE."""
    auto_coverage: bool = True
    """Whether it can follow `character_coverage=auto`."""


@dataclass(frozen=True)
class Method(Generic[Keys]):
    """One choice of `model`. The rest of the package knows a method only by these fields."""

    name: str
    train: Callable[["Words", "Request[Keys]"], "Vocabulary"]
    keys: type[Keys]
    """`ModelConfig`, or a subclass with keys of its own."""

    stored_as: ModelKind = "BPE"
    only_alphabet: Literal["bytes", "chars"] | None = None
    exported_split: Callable[[TextPipeline], TextPipeline] | None = None
    """From the pipeline that was counted to the one in `tokenizer.json`, if they differ."""
    end_of_word: str = ""
    """What marks a word's last token, such as `</w>`."""
    faint_scores: bool = False
    """Whether its scores differ only by enough to break ties."""
    baseline: bool = False
    """Whether it only picks whole units, so that `words` and `character_coverage` can't apply."""
    fixed_size: bool = False
    """Whether its vocabulary is the alphabet alone, whatever `vocab_size` says."""

    running_text: int = 0
    """The most bytes of running text that it reads."""
    reads_more: bool = False
    """Whether it reads instead what the key `running_text` asks for."""
    parallel_text: Callable[[Keys], Mapping[str, list[str]]] | None = None
    """For a method that weighs groups against each other: reads each group's translation."""
    check: Callable[[Keys, Collection[str] | None], list[str]] = lambda keys, groups: []
    """Refuses its keys or gives notes, before counting and again once the groups are known."""

    stock: StockTrainer | None = None
    memory: Memory = field(default_factory=Memory)
    """On the native engine, beyond what BPE takes."""
    seed_factor: int = 1
    """How many times the vocabulary it learns before it prunes."""

    loss: Callable[[Keys], str] | None = None
    """What text it loses, whatever the alphabet."""
    caveats: tuple[str, ...] = ()
    """Where other runtimes can't follow it."""


@dataclass(frozen=True)
class Request(Generic[Keys]):
    """All that a method is given beside the words."""

    model: Keys
    layout: Layout
    slots: int
    """The vocabulary's size without its added tokens."""
    added: Collection[str]
    """The added tokens, which take no slot and are never learned."""
    engine: Engine
    threads: int
    limits: "Limits"
    """`merged_vocabulary` and `find_candidates` keep to them. Other ways of learning must too."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the words' bytes, for each group, in the order in which `Words.groups` numbers them."""
    running_text: "RunningText | None" = None
    parallel: Mapping[str, "Words"] = field(default_factory=dict)
    """The words of each group's translation."""
    report: Report = field(default=lambda done: None)


@dataclass(frozen=True)
class Vocabulary:
    """At most `slots` tokens, in the order of their ids."""

    tokens: list[str]
    merges: list[tuple[str, str]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    max_word_length: int = LONGEST_BYTE_WORD
    """For a WordPiece: a longer word is one unknown token."""
    notes: list[str] = field(default_factory=list)
    figures: dict[str, int] = field(default_factory=dict)
    """What the manifest is to say of how it was learned."""
    whole_words: bool = False
    """For a BPE: whether a word is looked up before any merge, as some tokens have none."""


def fill_slots(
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
