"""`check` as a Python function."""

from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from tokenloom.commands.api.calling import Location, Result, Section, call

if TYPE_CHECKING:
    from tokenloom.measure.checks.finding import Finding
    from tokenloom.measure.comparison import Comparison


class CheckKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom check --help` gives their meanings."""

    tokenizer: Any
    against: Any
    corpus: Section | Location
    weights: bool
    json: bool


class CheckResult(Result):
    @property
    def findings(self) -> "list[Finding]":
        """Errors first, then warnings and notes."""
        return list(self._outcome.findings)

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return not self._outcome.failed

    @property
    def comparison(self) -> "Comparison | None":
        """With `against`: its `.verdict` and `.differences`."""
        return self._outcome.comparison


def check(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[CheckKeys]
) -> CheckResult:
    """Find the faults of a tokenizer or model folder. `data` stands for a corpus.

    >>> [finding.name for finding in check(tokenizer="openai-community/gpt2").findings]
    ['boilerplate-tokens']
    """
    return CheckResult(call("check", data, config, keys))
