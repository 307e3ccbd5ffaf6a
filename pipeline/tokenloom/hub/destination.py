"""Check where a publication is to go, and find what is there. Nothing here writes."""

import re
from dataclasses import dataclass

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.folder.public import is_hub_id
from tokenloom.hub.changes import Changes, Proposal
from tokenloom.hub.connection import Connection
from tokenloom.hub.repository import (
    MAIN,
    SIGNATURE,
    Snapshot,
    branches_and_tags,
    open_pull_requests,
    take_snapshot,
)

_NOT_IN_A_REF = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[/-]|[/.]$|^(@|HEAD)$"
)


def check_destination(config: PublishConfig) -> None:
    """Refuse the names that the Hub would, without asking it."""
    try:
        validate_repo_id(config.repo)
        valid = is_hub_id(config.repo)
    except HFValidationError:
        valid = False
    if not valid:
        raise UserError(
            f"repo={config.repo} is not a repository's name. Write user/name in letters, digits, "
            "_ and single - or . between them, with at most 96 in the name."
        )
    for key, name in (("revision", config.revision), ("tag", config.tag)):
        if name and (_NOT_IN_A_REF.search(name) or (key == "tag" and name.startswith("refs/"))):
            raise UserError(f"{key}={name} is not a name that git allows. Use one such as v1.0.")


@dataclass(frozen=True)
class Destination:
    remote: Snapshot
    """The branch's head; for a new branch, main's."""
    has_branch: bool
    changes: Changes
    existing_commit: str | None
    """The commit that holds the upload already, if one does."""
    pull_request: int | None
    """The open pull request of that commit."""
    has_tag: bool

    @property
    def has_repo(self) -> bool:
        return self.remote.commit is not None


def title_of(config: PublishConfig) -> str:
    return SIGNATURE if config.revision in (None, MAIN) else f"{SIGNATURE} to {config.revision}"


def find_destination(hub: Connection, config: PublishConfig, proposal: Proposal) -> Destination:
    """Ask the Hub what the branch holds, and whether a commit or pull request has our files."""
    branch = config.revision or MAIN
    head = take_snapshot(hub, branch)
    start = head or (take_snapshot(hub, MAIN) if branch != MAIN else None)
    branches, tags = {MAIN}, set[str]()
    if start and (config.tag or branch != MAIN):
        branches, tags = branches_and_tags(hub)
    _check_branch(config, exists=head is not None, branches=branches)

    remote = start or Snapshot(hub, None, {})
    changes = proposal.changes_to(remote)
    existing_commit, number = None if changes else remote.commit, None
    if changes and start and config.create_pr:
        for each, proposed in open_pull_requests(hub, title_of(config)):
            if not changes.missing_from(proposed):
                existing_commit, number = proposed.commit, each
                break
    if config.tag in branches | {branch}:
        raise UserError(f"tag={config.tag} is the name of a branch. Choose another tag.")
    tagged = take_snapshot(hub, config.tag) if config.tag and config.tag in tags else None
    # After a merge or an edit of the card, the tag is on an earlier commit with the same files.
    if (
        tagged
        and tagged.commit != existing_commit
        and (not existing_commit or changes.missing_from(tagged))
    ):
        raise UserError(
            f"{hub.repo} has the tag {config.tag} already, on other files. Choose another tag."
        )
    return Destination(
        remote, bool(head) or branch == MAIN, changes, existing_commit, number, bool(tagged)
    )


def _check_branch(config: PublishConfig, *, exists: bool, branches: set[str]) -> None:
    branch = config.revision or MAIN
    if branch in branches:
        return
    if re.fullmatch(r"refs/pr/\d+", branch) and exists and not config.create_pr:
        return
    if exists or branch.startswith("refs/") or re.fullmatch("[0-9a-f]{40}", branch):
        raise UserError(
            f"revision={branch} is not a branch of {config.repo}. Name a branch, new or old, or "
            "without create_pr a pull request, as refs/pr/1."
        )
    if config.create_pr:
        raise UserError(
            f"{config.repo} has no branch {branch} to propose a change to. "
            "Name one that it has, or leave out create_pr."
        )
