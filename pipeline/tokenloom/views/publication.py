"""What a person reads after `publish`."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from tokenloom.config.commands import PublishConfig
from tokenloom.hub.delivery import Receipt
from tokenloom.hub.names import CARD
from tokenloom.hub.repository import MAIN
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.printable import printable
from tokenloom.runtime.redact import redact
from tokenloom.views.outcome import Outcome

_SHOWN_NAMES = 12


class Publication(Outcome):
    def __init__(
        self, config: PublishConfig, receipt: Receipt, left_out: Sequence[str], notes: Sequence[str]
    ) -> None:
        self.receipt, self._config, self._left_out, self._notes = receipt, config, left_out, notes
        found = receipt.survey
        self._branch = config.revision or MAIN
        actions = {
            "add": found.changes.added,
            "replace": found.changes.replaced,
            "delete": found.changes.deleted,
        }
        needed = {} if found.holder else actions
        self.changes = {name: action for action, names in needed.items() for name in names}

    @property
    def url(self) -> str:
        page = redact(f"{self.receipt.survey.there.hub.api.endpoint}/{self._config.repo}")
        if number := self.receipt.pull_request:
            return f"{page}/discussions/{number}"
        return page + f"/tree/{quote(self._branch, safe='')}" * (self._branch != MAIN)

    def warnings(self) -> list[str]:
        return list(map(printable, self._warnings()))

    def _warnings(self) -> Iterator[str]:
        config, found = self._config, self.receipt.survey
        if found.there.private is not None and found.there.private != config.private:
            state = "private" if found.there.private else "PUBLIC"
            yield (
                f"{config.repo} is {state} and stays so: private={str(config.private).lower()} "
                "applies only to a new repository."
            )
        if self._left_out:
            more = len(self._left_out) - _SHOWN_NAMES
            shown = ", ".join(self._left_out[:_SHOWN_NAMES]) + f" and {more:,} more" * (more > 0)
            yield f"Left out: {shown}."
        if kept := found.changes.kept:
            unused = CARD in kept and bool(config.license or config.languages)
            yield (
                f"The repository keeps its own {', '.join(kept)}."
                + " So license and languages were not applied." * unused
            )
        yield from (*self._notes, *found.notes)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(printable(self._headline()), "bold")
        if self.changes:
            files = self.receipt.survey.changes.files
            table = Table(Column(), Column(overflow="fold"), Column(justify="right"), box=None)
            table.show_header = False
            for name, action in self.changes.items():
                size = format_size(files[name].size) if name in files else ""
                table.add_row(action, Text(printable(name)), size)
            yield table
        yield from (Text.assemble(("Note: ", "yellow"), note) for note in self.warnings())
        if not self._config.dry_run:  # never wrapped, so that they can be copied
            yield Segment(f"{self.url}\n")
            yield Segment(printable(f"Load it with: {self._loading()}") + "\n")

    def _headline(self) -> str:
        config, receipt, found = self._config, self.receipt, self.receipt.survey
        place = f"{config.repo} ({self._branch})"
        if receipt.pull_request:
            place = f"pull request {receipt.pull_request} of {config.repo}"
        if config.dry_run:
            visibility = "private" if config.private else "public"
            action = "open a pull request on" if config.create_pr else "commit to"
            steps = [
                *[f"create a {visibility} repository"] * (not found.has_repo),
                *[f"create the branch {self._branch}"] * (not found.has_branch),
                f"{action} {place}" if self.changes else f"make no commit, as {place} is current",
                *[f"add the tag {config.tag}"] * bool(config.tag and not found.has_tag),
            ]
            return f"A dry run. Publishing would {', then '.join(steps)}."
        commit = f"commit {(receipt.commit or '')[:7]}" + f", tag {config.tag}" * bool(config.tag)
        if receipt.committed:
            return f"Published to {place} as {commit}. It downloads as it was sent."
        return f"No new commit: {place} has these files already, in {commit}."

    def _loading(self) -> str:
        number = self.receipt.pull_request
        revision = self._config.tag or (f"refs/pr/{number}" if number else self._branch)
        pinned = f", revision={revision!r}" * (revision != MAIN)
        return f"AutoTokenizer.from_pretrained({self._config.repo!r}{pinned})"
