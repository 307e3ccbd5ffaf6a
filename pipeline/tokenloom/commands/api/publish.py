"""`publish` as a Python function."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from tokenloom.commands.api.calling import Location, Result, call


class PublishKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom publish --help` gives their meanings."""

    repo: str
    private: bool
    revision: str | None
    create_pr: bool
    tag: str | None
    license: str | None
    languages: str | Sequence[str]
    force: bool
    dry_run: bool


class PublishResult(Result):
    """Shows what was sent when it is printed, or in a notebook."""

    @property
    def url(self) -> str:
        """The page of the pull request, the branch or the repository."""
        return self._outcome.url

    @property
    def commit(self) -> str | None:
        """The commit that holds the files, new or not. None if a dry run would have made it."""
        return self._outcome.receipt.commit

    @property
    def changes(self) -> dict[str, str]:
        """By file name: add, replace or delete. Empty if no commit was needed."""
        return self._outcome.changes


def publish(
    tokenizer: Any = None, *, config: Location | None = None, **keys: Unpack[PublishKeys]
) -> PublishResult:
    """Send a tokenizer or model to the Hub as one commit, after checking it.

    `tokenizer` is a folder, a `tokenizer.json`, a Hub id, a result or a loaded tokenizer.

    >>> publish(train(texts), repo="user/name", license="apache-2.0").url
    """
    given: dict[str, Any] = {**keys} if tokenizer is None else {**keys, "tokenizer": tokenizer}
    return PublishResult(call("publish", None, config, given))
