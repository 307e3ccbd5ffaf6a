"""`evaluate`, `probe`, `inspect` and `check`."""

import json
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from tokenloom.api.calling import (
    AnyTokenizer,
    ConfigFiles,
    FolderResult,
    Location,
    Result,
    Section,
    call,
)

if TYPE_CHECKING:
    from tokenloom.measure.checks.finding import Finding
    from tokenloom.measure.comparison import TokenizerComparison
    from tokenloom.runtime.manifest import Json
    from tokenloom.views.findings import CheckReport  # noqa: F401
    from tokenloom.views.inspection import Inspections  # noqa: F401
    from tokenloom.views.outcome import Outcome  # noqa: F401
    from tokenloom.views.vocab_search import Search  # noqa: F401


class EvaluateKeys(TypedDict, total=False):
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer]
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    baseline: AnyTokenizer
    parallel: Location | None
    hidden_size: int | None
    layers: int | None
    training_tokens: float | None
    context_window: int
    price_per_million: float | None
    wages: Location | None
    morphemes: Location | Sequence[Location]
    bigram_passages: int
    threads: int | None
    out: Location | None
    overwrite: bool


class _ReportResult(FolderResult["Outcome"]):
    """`.path` is the folder with `report.html`. Printed, or in a notebook, it shows the table."""

    @cached_property
    def metrics(self) -> "Json":
        """What `metrics.json` holds."""
        return json.loads((self.path / "metrics.json").read_bytes())

    def __str__(self) -> str:
        return self.summary


class EvaluateResult(_ReportResult):
    """What `evaluate` gives back."""


def evaluate(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[EvaluateKeys]
) -> EvaluateResult:
    """Compare tokenizers on `data`, `corpus`, `counts` or `parallel`, and write a report.

    `data` is texts, a data frame or a `datasets` object. A tokenizer may be a loaded one.

    >>> evaluate(texts, tokenizers=["tok", "openai-community/gpt2"]).metrics["totals"]
    """
    return EvaluateResult(call("evaluate", data, config, keys))


class ProbeKeys(TypedDict, total=False):
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer]
    baseline: AnyTokenizer
    corpus: Section | Location
    mix: Section
    budget: int | str
    equal: Literal["compute", "text"]
    test_path: Location | Sequence[Location]
    test_bytes: int | str
    seeds: int
    hidden_size: int
    layers: int
    sequence_length: int
    batch_tokens: int
    learning_rate: float | None
    threads: int | None
    out: Location | None
    overwrite: bool


class ProbeResult(_ReportResult):
    """What `probe` gives back."""


def probe(
    data: object | None = None, *, config: ConfigFiles = None, **keys: Unpack[ProbeKeys]
) -> ProbeResult:
    """Train a small language model with each tokenizer, for the same compute, and score them.

    >>> probe(texts, tokenizers=["bpe", "superbpe"], budget="10MB").metrics["totals"]
    """
    return ProbeResult(call("probe", data, config, keys))


class InspectKeys(TypedDict, total=False):
    tokenizers: AnyTokenizer | Sequence[AnyTokenizer]
    messages: Sequence[Section] | Section | Location | None
    add_special_tokens: bool
    shards: Location | None
    document: int
    search: str | None
    limit: int


class InspectResult(Result["Inspections | Search"]):
    """Shows the tokens when it is printed, or in a notebook."""

    @property
    def ids(self) -> dict[str, list[int]]:
        """Each tokenizer's ids, by its name. With `search`, those of all that match."""
        return self._outcome.ids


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
    require: Literal["same_ids", "equivalent"] | None
    shards: Location | None
    corpus: Section | Location
    weights: bool
    json: bool
    threads: int | None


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
