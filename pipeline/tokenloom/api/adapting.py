"""The functions that change a pretrained model's vocabulary."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from tokenloom.api.calling import (
    AnyTokenizer,
    ConfigFiles,
    Location,
    Section,
    TokenizerResult,
    call,
)


class _AdaptKeys(TypedDict, total=False):
    base: AnyTokenizer
    base_revision: str | None
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    weights: bool
    pad_to_multiple_of: int | None
    measure: bool
    threads: int | None
    memory: int | str | None
    out: Location | None
    overwrite: bool


class ExtendKeys(_AdaptKeys, total=False):
    new_tokens: int
    scripts: str | Sequence[str]
    words: Location | Sequence[str] | None
    word_sets: str | Sequence[str]
    ban: Location | Sequence[str] | None
    model: Section
    markers: str | Sequence[str]
    tokens_from: Location | None
    keep_size: bool
    repair_split: bool
    runtimes: str | Sequence[str]
    specials: Section
    chat: str | Section | None
    tune: Section


class PruneKeys(_AdaptKeys, total=False):
    vocab_size: int | None
    scripts: str | Sequence[str]
    keep: Location | Sequence[str] | None
    ban: Location | Sequence[str] | None


class TransplantKeys(_AdaptKeys, total=False):
    tokenizer: AnyTokenizer
    tune: Section


class TuneKeys(_AdaptKeys, total=False):
    against: Location | None
    tune: Section


class AdaptResult(TokenizerResult):
    """`.path` is the model folder, and `.tokenizer` loads its tokenizer."""


def extend(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[ExtendKeys]
) -> AdaptResult:
    """Add tokens to a pretrained model, keeping every old id. `data` is as for `train`.

    >>> extend(texts, base="HuggingFaceTB/SmolLM2-135M", new_tokens=4000, out="wider").path
    """
    return AdaptResult(call("extend", data, config, keys))


def prune(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[PruneKeys]
) -> AdaptResult:
    """Drop the tokens of a pretrained model that `data`, `corpus` or `counts` needs least.

    >>> prune(texts, base="FacebookAI/xlm-roberta-base", vocab_size=40_000).path
    """
    return AdaptResult(call("prune", data, config, keys))


def transplant(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[TransplantKeys]
) -> AdaptResult:
    """Give a pretrained model another tokenizer. Text is needed only to measure and to tune.

    >>> transplant(base="openai-community/gpt2", tokenizer=train(texts)).path
    """
    return AdaptResult(call("transplant", data, config, keys))


def tune(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[TuneKeys]
) -> AdaptResult:
    """Train the rows that `extend` or `transplant` gave a model. Every other weight stays.

    >>> tune(texts, base="wider", tune={"minutes": 10}, out="wider-tuned").path
    """
    return AdaptResult(call("tune", data, config, keys))
