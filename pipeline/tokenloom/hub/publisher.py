"""Make the one commit, prove it by downloading, and take back what a failure leaves unfinished.

Every attempt looks at the repository anew. So one that follows a lost reply finds the commit that
landed, and one that follows somebody else's commit weighs the risks again.
"""

from contextlib import suppress
from dataclasses import dataclass

from huggingface_hub import CommitOperationDelete
from huggingface_hub.errors import HfHubHTTPError

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import TransientError, UserError
from tokenloom.hub.changes import Proposal
from tokenloom.hub.connection import Connection
from tokenloom.hub.destination import Destination, find_destination, title_of
from tokenloom.hub.repository import MAIN, take_snapshot
from tokenloom.runtime.progress import Progress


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
            snapshot = take_snapshot(self._hub, published.commit or self._branch)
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
            tagged = take_snapshot(self._hub, tag)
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
            main, branch = (take_snapshot(self._hub, name) for name in (MAIN, self._branch))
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
