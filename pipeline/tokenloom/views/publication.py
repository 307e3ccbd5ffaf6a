"""What a person reads after `publish`."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import listed, printable, redact
from tokenloom.hub.connection import MAIN
from tokenloom.hub.names import CARD
from tokenloom.hub.publisher import PublishedCommit
from tokenloom.runtime.budget import format_size
from tokenloom.views.outcome import Outcome, note_lines, unwrapped


class Publication(Outcome):
    def __init__(
        self,
        config: PublishConfig,
        published: PublishedCommit,
        left_out: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        self.published, self._config = published, config
        self._left_out, self._notes = left_out, notes
        found = published.destination
        self._branch = config.revision or MAIN
        actions = {
            "add": found.changes.added,
            "replace": found.changes.replaced,
            "delete": found.changes.deleted,
        }
        needed = {} if found.existing_commit else actions
        self.changes = {name: action for action, names in needed.items() for name in names}

    @property
    def url(self) -> str:
        page = redact(f"{self.published.destination.remote.hub.api.endpoint}/{self._config.repo}")
        if number := self.published.pull_request:
            return f"{page}/discussions/{number}"
        return page if self._branch == MAIN else f"{page}/tree/{quote(self._branch, safe='')}"

    def warnings(self) -> list[str]:
        return list(map(printable, self._warnings()))

    def _warnings(self) -> Iterator[str]:
        config, found = self._config, self.published.destination
        if found.remote.private is not None and found.remote.private != config.private:
            state = "private" if found.remote.private else "PUBLIC"
            yield (
                f"{config.repo} is {state} and stays so: private={str(config.private).lower()} "
                "applies only to a new repository."
            )
        if self._left_out:
            yield f"Left out: {listed(self._left_out, 12)}."
        if kept := found.changes.kept:
            note = f"The repository keeps its own {', '.join(kept)}."
            unused = CARD in kept and (config.license or config.languages)
            yield f"{note} So license and languages were not applied." if unused else note
        yield from (*self._notes, *found.changes.notes)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(printable(self._headline()), "bold")
        if self.changes:
            files = self.published.destination.changes.files
            table = Table(Column(), Column(overflow="fold"), Column(justify="right"), box=None)
            table.show_header = False
            for name, action in self.changes.items():
                size = format_size(files[name].size) if name in files else ""
                table.add_row(action, Text(printable(name)), size)
            yield table
        yield from note_lines(self.warnings())
        if not self._config.dry_run:
            yield unwrapped(self.url)
            yield unwrapped(f"Load it with: {self._loading()}")

    def _headline(self) -> str:
        config, published, found = self._config, self.published, self.published.destination
        place = f"{config.repo} ({self._branch})"
        if published.pull_request:
            place = f"pull request {published.pull_request} of {config.repo}"
        if config.dry_run:
            visibility = "private" if config.private else "public"
            action = "open a pull request on" if config.create_pr else "commit to"
            steps = [
                "" if found.has_repo else f"create a {visibility} repository",
                "" if found.has_branch else f"create the branch {self._branch}",
                f"{action} {place}" if self.changes else f"make no commit, as {place} is current",
                f"add the tag {config.tag}" if config.tag and not found.has_tag else "",
            ]
            return f"A dry run. Publishing would {', then '.join(filter(None, steps))}."
        commit = f"commit {(published.commit or '')[:7]}"
        commit += f", tag {config.tag}" if config.tag else ""
        if published.committed:
            return f"Published to {place} as {commit}. It downloads as it was sent."
        return f"No new commit: {place} has these files already, in {commit}."

    def _loading(self) -> str:
        number = self.published.pull_request
        revision = self._config.tag or (f"refs/pr/{number}" if number else self._branch)
        pinned = "" if revision == MAIN else f", revision={revision!r}"
        return f"AutoTokenizer.from_pretrained({self._config.repo!r}{pinned})"
