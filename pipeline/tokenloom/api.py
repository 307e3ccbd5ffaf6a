"""The commands as Python functions, and their results. Importing them imports nothing heavy.

Their keys are those of the command line, and `tokenloom COMMAND --help` gives the meanings.
"""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, TypedDict, TypeVar, Unpack, cast

from tokenloom.runtime.process import explained_failures, import_rich

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from tokenloom.measure.checks.finding import Finding
    from tokenloom.measure.comparison import TokenizerComparison
    from tokenloom.runtime.manifest import Json
    from tokenloom.views.evaluation import Evaluation  # noqa: F401
    from tokenloom.views.findings import CheckReport  # noqa: F401
    from tokenloom.views.inspection import Inspections  # noqa: F401
    from tokenloom.views.outcome import Outcome
    from tokenloom.views.publication import Publication  # noqa: F401
    from tokenloom.views.summary import Exported  # noqa: F401

_Shown = TypeVar("_Shown", bound="Outcome")
Location = str | PathLike[str]
ConfigFiles = Location | Sequence[Location] | None
Section = Mapping[str, object]
AnyTokenizer = object
"""A folder, file or Hub id, a result, or a loaded tokenizer."""


class Result(Generic[_Shown]):
    """What a command gives back. `print` and notebooks show what the command line would."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome = cast(_Shown, outcome)

    def __repr__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as shown:
            console.print(self._outcome, crop=False)
        return shown.get().rstrip("\n")

    def _repr_mimebundle_(
        self, include: Sequence[str] | None = None, exclude: Sequence[str] | None = None
    ) -> dict[str, str]:
        return self._outcome._repr_mimebundle_(include or (), exclude or ())


class FolderResult(Result[_Shown]):
    """The result of a command that wrote a folder. It can stand wherever a path can."""

    def __init__(self, outcome: "Outcome") -> None:
        super().__init__(outcome)
        self.path = outcome.path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__  # transformers takes str() of what it is given

    def __repr__(self) -> str:
        return f"{type(self).__name__}(path={str(self.path)!r})"


class TokenizerResult(FolderResult["Outcome"]):
    @cached_property
    def tokenizer(self) -> "PreTrainedTokenizerFast":
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path)


def call(name: str, data: object | None, file: ConfigFiles, keys: Section) -> "Outcome":
    began = time.perf_counter()
    with explained_failures():
        import_rich()
        from tokenloom.commands.configure import configure
        from tokenloom.commands.run import run_once

        setup = configure(name, file, keys, data=data)
        for warning in setup.warnings:
            logging.getLogger("tokenloom").warning("tokenloom: %s", warning)
        outcome = run_once(name, setup)
    outcome.elapsed = time.perf_counter() - began
    for warning in outcome.warnings():  # a script never shows the outcome
        logging.getLogger("tokenloom").warning("tokenloom: %s", warning)
    return outcome


class TrainKeys(TypedDict, total=False):
    recipe: str | None
    base: AnyTokenizer
    base_revision: str | None
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    normalizer: str | Section | None
    pre_tokenizer: str | Section
    model: str | Section
    vocab_size: int | Literal["auto"]
    allow_smaller: bool
    words: Location | Sequence[str] | None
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


class EvaluateKeys(TypedDict, total=False):
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer]
    corpus: Section | Location
    counts: Location | Sequence[Location]
    parallel: Location | None
    hidden_size: int | None
    context_window: int
    price_per_million: float | None
    threads: int | None
    out: Location | None
    overwrite: bool


class EvaluateResult(FolderResult["Evaluation"]):
    """`.path` is the folder with `report.html`. Printed, or in a notebook, it shows the table."""

    @property
    def metrics(self) -> "Json":
        """What `metrics.json` holds."""
        return cast("Json", self._outcome.metrics)

    def __str__(self) -> str:
        return Result.__repr__(self)


def evaluate(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[EvaluateKeys]
) -> EvaluateResult:
    """Compare tokenizers on `data`, `corpus`, `counts` or `parallel`, and write a report.

    `data` is texts, a data frame or a `datasets` object. A tokenizer may be a loaded one.

    >>> evaluate(texts, tokenizers=["tok", "openai-community/gpt2"]).metrics["totals"]
    """
    return EvaluateResult(call("evaluate", data, config, keys))


class InspectKeys(TypedDict, total=False):
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer]
    messages: Sequence[Section] | Section | Location | None
    add_special_tokens: bool


class InspectResult(Result["Inspections"]):
    """Shows the tokens when it is printed, or in a notebook."""

    @property
    def ids(self) -> dict[str, list[int]]:
        """Each tokenizer's ids, by its name."""
        return {each.name: each.ids for each in self._outcome.inspections}


def inspect(
    text: str | None = None, *, config: ConfigFiles = None, **keys: Unpack[InspectKeys]
) -> InspectResult:
    """Cut a text, or `messages` through the chat template, with each of `tokenizers`.

    >>> inspect("Hello world", tokenizers=["openai-community/gpt2"]).ids
    {'openai-community/gpt2': [15496, 995]}
    """
    given: dict[str, object] = {**keys} if text is None else {**keys, "text": text}
    if not isinstance(messages := keys.get("messages"), str | PathLike | None):
        given["messages"] = json.dumps(messages)
    return InspectResult(call("inspect", None, config, given))


class CheckKeys(TypedDict, total=False):
    tokenizer: AnyTokenizer
    against: AnyTokenizer
    corpus: Section | Location
    weights: bool
    json: bool


class CheckResult(Result["CheckReport"]):
    @property
    def findings(self) -> "list[Finding]":
        """Errors first, then warnings and notes."""
        return list(self._outcome.findings)

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return not self._outcome.failed

    @property
    def comparison(self) -> "TokenizerComparison | None":
        """With `against`: its `.verdict` and `.differences`."""
        return self._outcome.comparison


def check(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[CheckKeys]
) -> CheckResult:
    """Find the faults of a tokenizer or model folder. `data` stands for a corpus.

    >>> [finding.name for finding in check(tokenizer="openai-community/gpt2").findings]
    ['boilerplate-tokens']
    """
    return CheckResult(call("check", data, config, keys))


class _AdaptKeys(TypedDict, total=False):
    base: AnyTokenizer
    base_revision: str | None
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    weights: bool
    pad_to_multiple_of: int | None
    threads: int | None
    out: Location | None
    overwrite: bool


class ExtendKeys(_AdaptKeys, total=False):
    new_tokens: int
    scripts: str | Sequence[str]
    words: Location | Sequence[str] | None
    repair_split: bool
    specials: Section
    chat: str | Section | None
    tune: Section


class PruneKeys(_AdaptKeys, total=False):
    vocab_size: int
    keep: Location | Sequence[str] | None


class TransplantKeys(_AdaptKeys, total=False):
    tokenizer: AnyTokenizer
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


class ExportKeys(TypedDict, total=False):
    tokenizer: AnyTokenizer
    format: str
    out: Location | None
    overwrite: bool


class ExportResult(Result["Exported"]):
    """Can stand wherever a path can."""

    @property
    def path(self) -> Path:
        """The GGUF, or the rank file."""
        return self._outcome.path

    @property
    def exceptions(self) -> tuple[str, ...]:
        """The narrow kinds of text on which the runtime's ids may differ."""
        return self._outcome.exceptions

    def __fspath__(self) -> str:
        return str(self.path)


def export(*, config: ConfigFiles = None, **keys: Unpack[ExportKeys]) -> ExportResult:
    """Write a tokenizer for llama.cpp or tiktoken, or raise `UserError` if their ids would differ.

    >>> export(tokenizer="tok", format="gguf", out="tok.gguf").path
    """
    return ExportResult(call("export", None, config, keys))


class PublishKeys(TypedDict, total=False):
    repo: str
    private: bool
    revision: str | None
    create_pr: bool
    tag: str | None
    license: str | None
    languages: str | Sequence[str]
    force: bool
    dry_run: bool


class PublishResult(Result["Publication"]):
    """Shows what was sent when it is printed, or in a notebook."""

    @property
    def url(self) -> str:
        """The page of the pull request, the branch or the repository."""
        return self._outcome.url

    @property
    def commit(self) -> str | None:
        """The commit that holds the files, new or not. None if a dry run would have made it."""
        return self._outcome.published.commit

    @property
    def changes(self) -> dict[str, str]:
        """By file name: add, replace or delete. Empty if no commit was needed."""
        return self._outcome.changes


def publish(
    tokenizer: AnyTokenizer = None, *, config: ConfigFiles = None, **keys: Unpack[PublishKeys]
) -> PublishResult:
    """Send a tokenizer or model to the Hub as one commit, after checking it.

    `tokenizer` is a folder, a `tokenizer.json`, a Hub id, a result or a loaded tokenizer.

    >>> publish(train(texts), repo="user/name", license="apache-2.0").url
    """
    given: dict[str, object] = {**keys} if tokenizer is None else {**keys, "tokenizer": tokenizer}
    return PublishResult(call("publish", None, config, given))
