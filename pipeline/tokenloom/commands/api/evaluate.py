"""`evaluate` as a Python function."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from tokenloom.commands.api.calling import FolderResult, Location, Result, Section, call


class EvaluateKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom evaluate --help` gives their meanings."""

    tokenizers: Any
    corpus: Section | Location
    counts: Location | Sequence[Location]
    parallel: Location | None
    hidden_size: int | None
    context_window: int
    price_per_million: float | None
    threads: int | None
    out: Location | None
    overwrite: bool


class EvaluateResult(FolderResult):
    """`.path` is the folder with `report.html`. Printed, or in a notebook, it shows the table."""

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        return self._outcome.metrics

    def __str__(self) -> str:
        return Result.__repr__(self)


def evaluate(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[EvaluateKeys]
) -> EvaluateResult:
    """Compare tokenizers on `data`, `corpus`, `counts` or `parallel`, and write a report.

    `data` is texts, a data frame or a `datasets` object. A tokenizer may be a loaded one.

    >>> evaluate(texts, tokenizers=["tok", "openai-community/gpt2"]).metrics["totals"]
    """
    return EvaluateResult(call("evaluate", data, config, keys))
