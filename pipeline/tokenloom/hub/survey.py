"""Where a publication is to go, and what it finds there. Nothing here writes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.hub.changes import Changes
from tokenloom.hub.connection import Connection
from tokenloom.hub.repository import (
    MAIN,
    SIGNATURE,
    Snapshot,
    branches_and_tags,
    open_proposals,
    take_snapshot,
)

Planner = Callable[[Snapshot], tuple[Changes, list[str]]]
"""Gives the changes and notes on them, or raises if they must not be made."""


@dataclass(frozen=True)
class Survey:
    there: Snapshot
    """The branch's head; for a new branch, main's."""
    has_branch: bool
    changes: Changes
    notes: list[str]
    holder: str | None
    """The commit that holds the parcel already, if one does."""
    pull_request: int | None
    """The open pull request of that commit."""
    has_tag: bool

    @property
    def has_repo(self) -> bool:
        return self.there.commit is not None


def title_of(config: PublishConfig) -> str:
    return SIGNATURE + f" to {config.revision}" * (config.revision not in (None, MAIN))


def survey(hub: Connection, config: PublishConfig, plan: Planner) -> Survey:
    branch = config.revision or MAIN
    head = take_snapshot(hub, branch)
    start = head or (take_snapshot(hub, MAIN) if branch != MAIN else None)
    branches, tags = {MAIN}, set[str]()
    if start and (config.tag or branch != MAIN):
        branches, tags = branches_and_tags(hub)
    _check_branch(config, exists=head is not None, branches=branches)

    there = start or Snapshot(hub, None, {})
    changes, notes = plan(there)
    holder, number = None if changes else there.commit, None
    if changes and start and config.create_pr:
        for each, proposed in open_proposals(hub, title_of(config)):
            if not changes.missing_from(proposed):
                holder, number = proposed.commit, each
                break
    if config.tag in branches | {branch}:
        raise UserError(f"tag={config.tag} is the name of a branch. Choose another tag.")
    tagged = take_snapshot(hub, config.tag) if config.tag and config.tag in tags else None
    # After a merge or an edit of the card, the tag is on an earlier commit with the same files.
    if tagged and tagged.commit != holder and (not holder or changes.missing_from(tagged)):
        raise UserError(
            f"{hub.repo} has the tag {config.tag} already, on other files. Choose another tag."
        )
    return Survey(there, bool(head) or branch == MAIN, changes, notes, holder, number, bool(tagged))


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
