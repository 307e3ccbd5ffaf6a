"""The keys of `publish`."""

from dataclasses import dataclass

from tokenloom.config.schema import (
    key,
)


@dataclass(frozen=True)
class PublishConfig:
    tokenizer: str = key("", "the tokenizer or model folder to send", required=True)
    repo: str = key("", "the Hub repository, as user/name", required=True)
    private: bool = key(True, "whether a new repository is private")
    revision: str | None = key(None, "the branch to commit to; without one, main")
    create_pr: bool = key(False, "open a pull request instead of committing to the branch")
    tag: str | None = key(None, "a tag for the commit")
    force: bool = key(False, "publish in spite of errors, or over an incompatible tokenizer")
    dry_run: bool = key(False, "list what would change, and change nothing")
