"""`extend`, `prune` and `transplant` as Python functions."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from tokenloom.commands.api.calling import Location, Section, TokenizerResult, call


class _AdaptKeys(TypedDict, total=False):
    base: Any
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    weights: bool
    pad_to_multiple_of: int | None
    threads: int | None
    out: Location | None
    overwrite: bool


class ExtendKeys(_AdaptKeys, total=False):
    """The keys of the command line. `tokenloom extend --help` gives their meanings."""

    new_tokens: int
    scripts: str | Sequence[str]
    words: Location | Sequence[str] | None
    repair_split: bool
    specials: Section
    chat: str | Section | None
    tune: Section


class PruneKeys(_AdaptKeys, total=False):
    """The keys of the command line. `tokenloom prune --help` gives their meanings."""

    vocab_size: int
    keep: Location | Sequence[str] | None


class TransplantKeys(_AdaptKeys, total=False):
    """The keys of the command line. `tokenloom transplant --help` gives their meanings."""

    tokenizer: Any
    tune: Section


class AdaptResult(TokenizerResult):
    """`.path` is the model folder, and `.tokenizer` loads its tokenizer."""


def extend(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[ExtendKeys]
) -> AdaptResult:
    """Add tokens to a pretrained model, keeping every old id. `data` is as for `train`.

    >>> extend(texts, base="HuggingFaceTB/SmolLM2-135M", new_tokens=4000, out="wider").path
    """
    return AdaptResult(call("extend", data, config, keys))


def prune(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[PruneKeys]
) -> AdaptResult:
    """Drop the tokens of a pretrained model that `data`, `corpus` or `counts` needs least.

    >>> prune(texts, base="FacebookAI/xlm-roberta-base", vocab_size=40_000).path
    """
    return AdaptResult(call("prune", data, config, keys))


def transplant(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[TransplantKeys]
) -> AdaptResult:
    """Give a pretrained model another tokenizer. Text is needed only to measure and to tune.

    >>> transplant(base="openai-community/gpt2", tokenizer=train(texts)).path
    """
    return AdaptResult(call("transplant", data, config, keys))
