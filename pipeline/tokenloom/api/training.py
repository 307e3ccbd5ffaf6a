"""`train` and `count`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from tokenloom.api.calling import (
    AnyTokenizer,
    ConfigFiles,
    FolderResult,
    Location,
    Section,
    TokenizerResult,
    call,
)

if TYPE_CHECKING:
    from tokenloom.views.outcome import Outcome  # noqa: F401


class TrainKeys(TypedDict, total=False):
    recipe: str | None
    runtimes: str | Sequence[str]
    base: AnyTokenizer
    base_revision: str | None
    corpus: Section | Location
    counts: Location | Sequence[Location]
    running_text: int | str | None
    mix: Section
    normalizer: str | Section | None
    pre_tokenizer: str | Section
    model: str | Section
    vocab_size: int | Literal["auto"]
    allow_smaller: bool
    words: Location | Sequence[str] | None
    word_sets: str | Sequence[str]
    ban: Location | Sequence[str] | None
    specials: Section
    chat: str | Section | None
    model_max_length: int | None
    engine: Literal["auto", "tokenizers", "native"]
    threads: int | None
    memory: int | str | None
    thinning: int | None
    cluster: str | None
    out: Location | None
    overwrite: bool


class CountResult(FolderResult["Outcome"]):
    """`.path` is the counts folder."""


class TrainResult(TokenizerResult):
    """`.path` is the tokenizer folder, and `.tokenizer` loads it."""


def train(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[TrainKeys]
) -> TrainResult:
    """Train a tokenizer on `data`, `corpus` or `counts`, and write its folder.

    `data` is texts, a data frame or a `datasets` object. `config` is a YAML file of keys.

    >>> train(rows, vocab_size=8000, corpus={"column": "body"}, out="tok").path
    """
    return TrainResult(call("train", data, config, keys))


def count(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[TrainKeys]
) -> CountResult:
    """Read a corpus once, into counts that `train(counts=…)` takes at any size, model or mix."""
    return CountResult(call("count", data, config, keys))
