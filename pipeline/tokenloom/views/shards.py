"""What a person reads after `encode`."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from tokenloom.encode.formats.table import SHARD_FORMATS
from tokenloom.errors import plural, printable, shown_name
from tokenloom.runtime.manifest import Json
from tokenloom.views.outcome import Outcome, note_lines, unwrapped
from tokenloom.views.summary import column_lines, misread_files, reading_events, skipped_records

_SHOWN_GROUPS = 25


class ShardSummary(Outcome):
    def __init__(self, path: Path, manifest: Json, resumed: bool) -> None:
        self.path, self.manifest, self._resumed = path, manifest, resumed

    def _notes(self) -> list[str]:
        notes = self.manifest["notes"] + misread_files(self.manifest["read"])
        if reason := self.manifest["why_not_native"]:
            notes.append(f"Encoding took the slow encoder of tokenizers, because {reason}.")
        return list(map(printable, notes))

    def warnings(self) -> list[str]:
        return skipped_records(self.manifest["read"]) + self._notes()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        manifest = self.manifest
        yield Text(
            f"Encoded {plural(manifest['documents'], 'document')} as "
            f"{plural(manifest['tokens'], 'token')} in {self.elapsed:.1f} s "
            f"with the {manifest['engine']} engine.",
            "bold",
        )
        yield from (Text(printable(line)) for line in self._lines())
        yield self._table()
        yield from note_lines(self._notes())
        usage = SHARD_FORMATS[manifest["shard_format"]].usage.format(
            folder=self.shown_path,
            first=f"{self.shown_path}/{manifest['shards'][0]['name']}",
            dtype=manifest["dtype"],
            width=2 if manifest["dtype"] == "uint16" else 4,
        )
        yield unwrapped(f"Load it with: {usage}")

    def _lines(self) -> Iterator[str]:
        manifest, read = self.manifest, self.manifest["read"]
        if self._resumed:
            yield "It went on from where an earlier run had stopped."
        yield from column_lines(read)
        if events := reading_events(read):
            yield "; ".join(events) + "."
        yield from (f"  {example}" for example in read["broken_examples"][:3])
        yield f"Each document ends with {manifest['eod']['token']} (id {manifest['eod']['id']})."
        if chats := sum(group.get("conversations", 0) for group in manifest["groups"].values()):
            replies = sum(group.get("assistant_tokens", 0) for group in manifest["groups"].values())
            yield (
                f"{plural(chats, 'conversation')} went through the chat template and tokenizers, "
                f"with {plural(replies, 'token')} in the assistant mask."
            )
        for split in dict.fromkeys(shard["split"] for shard in manifest["shards"]):
            shards = [shard for shard in manifest["shards"] if shard["split"] == split]
            tokens, documents = (sum(s[key] for s in shards) for key in ("tokens", "documents"))
            line = f"{split}: {plural(len(shards), 'shard')}, {plural(documents, 'document')}, "
            line += plural(tokens, "token")
            if length := manifest["sequence_length"]:
                line += f" in {plural(tokens // length, 'row')} of {length:,}"
                line += f" and a last one of {tokens % length:,}" if tokens % length else ""
            yield f"{line}."

    def _table(self) -> Table:
        groups, total = self.manifest["groups"], self.manifest["tokens"]
        numbers = (Column(name, justify="right") for name in ("documents", "tokens", "share"))
        table = Table("group", *numbers, box=None)
        for name, group in sorted(groups.items(), key=lambda row: -row[1]["tokens"])[
            :_SHOWN_GROUPS
        ]:
            cells = (
                f"{group['documents']:,}",
                f"{group['tokens']:,}",
                f"{group['tokens'] / total:.1%}",
            )
            table.add_row(Text(shown_name(name)), *cells)
        if len(groups) > _SHOWN_GROUPS:
            table.caption = f"and {len(groups) - _SHOWN_GROUPS:,} more in manifest.json"
        return table
