"""Find what a repository holds, make the one commit, and prove it by downloading.

Every attempt looks at the repository anew. So one that follows a lost reply finds the commit that
landed, and one that follows somebody else's commit weighs the risks again.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from huggingface_hub import CommitOperationDelete
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import TransientError, UserError
from tokenloom.folder.public import is_hub_id
from tokenloom.hub.cards import parse_card
from tokenloom.hub.changes import Changes, Proposal
from tokenloom.hub.connection import (
    MAIN,
    SIGNATURE,
    Connection,
    Snapshot,
)
from tokenloom.hub.names import CARD
from tokenloom.runtime.budget import MB, format_size
from tokenloom.runtime.progress import Progress

MAX_FILE_BYTES = 500_000 * MB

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
    head = hub.take_snapshot(branch)
    start = head or (hub.take_snapshot(MAIN) if branch != MAIN else None)
    branches, tags = {MAIN}, set[str]()
    if start and (config.tag or branch != MAIN):
        branches, tags = hub.branches_and_tags()
    _check_branch(config, exists=head is not None, branches=branches)

    remote = start or Snapshot(hub, None, {})
    changes = proposal.changes_to(remote)
    existing_commit, number = None if changes else remote.commit, None
    if changes and start and config.create_pr:
        for each, proposed in hub.open_pull_requests(title_of(config)):
            if not changes.missing_from(proposed):
                existing_commit, number = proposed.commit, each
                break
    if config.tag in branches | {branch}:
        raise UserError(f"tag={config.tag} is the name of a branch. Choose another tag.")
    tagged = hub.take_snapshot(config.tag) if config.tag and config.tag in tags else None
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


def check_acceptable(hub: Connection, config: PublishConfig, found: Destination) -> None:
    """Refuse what the Hub would, before anything is created or sent."""
    changes = found.changes
    names = [] if found.existing_commit else changes.added + changes.replaced
    sent = {name: changes.files[name] for name in names}
    for name, file in sent.items():
        if file.size > MAX_FILE_BYTES:
            raise UserError(
                f"{name} is over the Hub's limit of {format_size(MAX_FILE_BYTES)} for a file. "
                "Save the model again with a smaller max_shard_size."
            )
    if hub.token and (not found.existing_commit or (config.tag and not found.has_tag)):
        hub.check_login(
            creates=not found.has_repo,
            proposes=config.create_pr or "refs/pr/" in (config.revision or ""),
        )
    if CARD in sent and not (card := parse_card(sent[CARD].read())).is_surely_valid:
        hub.check_card(card.content)
    if sent and hub.token and ".gitignore" in found.remote.files:
        branch = config.revision if config.revision and found.has_branch else MAIN
        sizes = {name: file.size for name, file in sent.items()}
        hub.check_not_ignored(sizes, branch, create_pr=config.create_pr)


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


@dataclass(frozen=True)
class PublishedCommit:
    destination: Destination
    """As it was found before the commit."""
    commit: str | None
    pull_request: int | None
    committed: bool


class _Mismatch(TransientError):
    pass


class Publisher:
    def __init__(self, hub: Connection, config: PublishConfig, proposal: Proposal) -> None:
        self._hub, self._config, self._proposal = hub, config, proposal
        self._branch = config.revision or MAIN
        # Each is set before its request, since a reply may be lost after the Hub has acted.
        self._made_repo = self._made_branch = False
        self._sent: Destination | None = None
        self._start: str | None = None
        self._looks_left = 0
        self._checked = False

    def run(self, progress: Progress) -> PublishedCommit:
        try:
            published = self._hub.retrying(self._attempt)
        except BaseException as error:
            left = self._take_back(self._start)
            if left and isinstance(error, UserError):
                raise UserError(f"{error} {left}") from None
            raise
        if published.committed:
            with progress.stage("Downloading to compare"):
                self._verify(published)
        if self._config.tag and not published.destination.has_tag:
            self._tag(self._config.tag, published)
        return published

    def _attempt(self) -> PublishedCommit:
        found = find_destination(self._hub, self._config, self._proposal)
        if not self._checked:
            check_acceptable(self._hub, self._config, found)
            self._checked = True
        if not found.has_repo:
            self._create_repo()
            found = find_destination(self._hub, self._config, self._proposal)
            if not found.has_repo:
                raise TransientError(
                    f"{self._hub.repo} exists, but your token can't read it. Use one that can."
                )
        if not self._start:
            self._start = found.remote.commit
            self._made_repo &= found.remote.is_bare  # or else somebody else made it meanwhile
        if not found.has_branch:
            self._create_branch(found.remote.commit)
        if found.existing_commit:
            return PublishedCommit(
                self._sent or found, found.existing_commit, found.pull_request, bool(self._sent)
            )
        if self._looks_left:  # no parent commit stops a second pull request, so wait for the first
            self._looks_left -= 1
            raise TransientError("The Hub didn't confirm the pull request. Run the command again.")
        return self._commit(found)

    def _create_repo(self) -> None:
        asked_before, self._made_repo = self._made_repo, True
        with self._hub.asking() as api:
            try:
                api.create_repo(self._hub.repo, private=self._config.private)
            except HfHubHTTPError as error:
                if _had_no_effect(error):
                    self._made_repo = asked_before
                if error.response.status_code != 409:
                    raise

    def _create_branch(self, start: str | None) -> None:
        asked_before, self._made_branch = self._made_branch, True
        with self._hub.asking() as api:
            try:
                api.create_branch(self._hub.repo, branch=self._branch, revision=start)
            except HfHubHTTPError as error:
                if _had_no_effect(error):
                    self._made_branch = asked_before
                raise

    def _commit(self, found: Destination) -> PublishedCommit:
        changes, repo, create_pr = found.changes, self._hub.repo, self._config.create_pr
        sent = [changes.files[name].addition(name) for name in changes.added + changes.replaced]
        with self._hub.asking() as api:
            api.preupload_lfs_files(
                repo, sent, revision=self._branch, create_pr=create_pr, free_memory=False
            )
            # The client would leave these out of the commit without a word.
            if ignored := [each.path_in_repo for each in sent if each._should_ignore]:
                raise UserError(f"The .gitignore of {repo} shuts out {ignored[0]}. Change it.")
            self._sent, self._looks_left = found, 2 if create_pr else 0
            try:
                made = api.create_commit(
                    repo,
                    [*sent, *map(CommitOperationDelete, changes.deleted)],
                    commit_message=title_of(self._config),
                    revision=self._branch,
                    create_pr=create_pr,
                    parent_commit=found.remote.commit,
                )
            except HfHubHTTPError as error:
                if _had_no_effect(error):
                    self._looks_left = 0
                raise
        return PublishedCommit(found, made.oid, made.pr_num, True)

    def _verify(self, published: PublishedCommit) -> None:
        changes = published.destination.changes

        def compare() -> None:
            snapshot = self._hub.take_snapshot(published.commit or self._branch)
            if not snapshot:
                raise TransientError(
                    "The Hub doesn't serve that commit yet. Run the command again."
                )
            if wrong := changes.missing_from(snapshot):
                raise _Mismatch(wrong[0])
            for name in list(pending):
                if snapshot.downloaded_sha256(name) != changes.files[name].sha256:
                    raise _Mismatch(name)
                pending.remove(name)

        pending = changes.added + changes.replaced
        try:
            self._hub.retrying(compare)
        except _Mismatch as error:
            before = published.destination.remote.commit
            undo = f"Don't use commit {published.commit}; {before} was before."
            if self._made_repo or self._made_branch:
                undo = self._take_back(published.commit) or "It was removed. Run the command again."
            raise UserError(f"The Hub gives back another {error} than was sent.\n{undo}") from None
        except UserError as error:
            raise _after_commit(published, "could not be downloaded to compare", error) from None

    def _tag(self, tag: str, published: PublishedCommit) -> None:
        def create() -> None:
            with self._hub.asking() as api:
                api.create_tag(self._hub.repo, tag=tag, revision=published.commit, exist_ok=True)
            tagged = self._hub.take_snapshot(tag)
            if not tagged or tagged.commit != published.commit:
                raise UserError("Somebody else took that name meanwhile. Choose another tag.")

        try:
            self._hub.retrying(create)
        except UserError as error:
            raise _after_commit(published, f"lacks the tag {tag}", error) from None

    def _take_back(self, head: str | None) -> str:
        """Delete the repository or branch that this run made, unless it has moved on from `head`.

        Returns what to tell the user if that fails.
        """
        if not (self._made_repo or self._made_branch):
            return ""

        def remove() -> None:
            main, branch = (self._hub.take_snapshot(name) for name in (MAIN, self._branch))
            untouched = not branch or branch.is_bare or branch.commit == head
            only_ours = main and (main.is_bare or main.commit == head)
            with self._hub.asking() as api:
                if self._made_repo and untouched and only_ours:
                    api.delete_repo(self._hub.repo, missing_ok=True)
                elif self._made_branch and branch and untouched:
                    api.delete_branch(self._hub.repo, branch=self._branch)

        with suppress(UserError):
            self._hub.retrying(remove)
            return ""
        made = "repository" if self._made_repo else f"branch {self._branch}"
        return f"The new {made} may remain; the same command will use it."


def _had_no_effect(error: HfHubHTTPError) -> bool:
    """A gateway may answer 502 or 504 for a request that the Hub went on to carry out."""
    return error.response.status_code < 500


def _after_commit(published: PublishedCommit, problem: str, error: UserError) -> UserError:
    cause = str(error).replace("\n", " ")
    return UserError(f"Commit {published.commit} is complete, but {problem}.\n{cause}")
