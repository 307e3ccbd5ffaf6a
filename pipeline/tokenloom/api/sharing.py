"""`export` and `publish`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from tokenloom.api.calling import AnyTokenizer, ConfigFiles, Location, Result, call

if TYPE_CHECKING:
    from tokenloom.views.publication import Publication  # noqa: F401
    from tokenloom.views.summary import Exported  # noqa: F401


class ExportKeys(TypedDict, total=False):
    tokenizer: AnyTokenizer
    format: str
    weights: bool
    converter: Location | None
    out: Location | None
    overwrite: bool


class ExportResult(Result["Exported"]):
    """Can stand wherever a path can."""

    @property
    def path(self) -> Path:
        """The file, or for `vocab` and `hf` the folder."""
        return self._outcome.path

    @property
    def exceptions(self) -> tuple[str, ...]:
        """The narrow kinds of text on which the runtime's ids may differ."""
        return self._outcome.exceptions

    def __fspath__(self) -> str:
        return str(self.path)


def export(*, config: ConfigFiles = None, **keys: Unpack[ExportKeys]) -> ExportResult:
    """Write a tokenizer for another runtime, or raise `UserError` if its ids would differ.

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
