"""What a person reads after `extend`, `prune` or `transplant`."""

from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from tokenloom.folder.card import cells, model_rows, token_rows, training_advice, what_changed
from tokenloom.folder.manifest import AdaptedManifest
from tokenloom.runtime.printable import printable
from tokenloom.views.outcome import Outcome
from tokenloom.views.summary import misread_files, reading_lines, skipped_records

_SHOWN_ROWS = 25


class Adaptation(Outcome):
    def __init__(self, path: Path, manifest: AdaptedManifest) -> None:
        self.path, self._manifest = path, manifest

    def _notes(self) -> list[str]:
        manifest = self._manifest
        reading = misread_files(manifest["read"]) if "read" in manifest else []
        notes = [*reading, *manifest["notes"], training_advice(manifest)]
        return [printable(note) for note in notes if note]

    def warnings(self) -> list[str]:
        read = self._manifest.get("read")
        return (skipped_records(read) if read else []) + self._notes()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        manifest = self._manifest
        yield Text(f"{what_changed(manifest)} ({sum(manifest['seconds'].values()):.1f} s).", "bold")
        if "read" in manifest:
            yield from (Text(printable(line)) for line in reading_lines(manifest))
        yield _table(manifest)
        yield from (Text.assemble(("Note: ", "yellow"), note) for note in self._notes())
        loaders = ["AutoTokenizer"]
        if weights := manifest["weights"]:
            loaders.append(weights["architecture"])
        for label, loader in zip(("Load it with:", "         and:"), loaders, strict=False):
            # Never wrapped, so that it can be copied.
            yield Segment(
                printable(f"{label} {loader}.from_pretrained({self.shown_path!r})") + "\n"
            )


def _table(manifest: AdaptedManifest) -> Table:
    numbers = (
        Column(name, justify="right", no_wrap=True) for name in ("before", "after", "change")
    )
    table, tokens = Table("", *numbers, box=None), token_rows(manifest)
    for name, before, after in tokens[:_SHOWN_ROWS] + model_rows(manifest):
        table.add_row(Text(printable(name)), *cells(before, after))
    if len(tokens) > _SHOWN_ROWS:
        table.caption = "The other groups are in manifest.json."
    return table
