"""What a person reads after `export`."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.text import Text

from tokenloom.export.format import Export
from tokenloom.runtime.printable import printable
from tokenloom.views.outcome import Outcome


class Exported(Outcome):
    def __init__(self, path: Path, beside: Sequence[Path], runtime: str, export: Export) -> None:
        self.path, self._beside, self._runtime = path, beside, runtime
        self._size, self._facts, self._notes = export.size, export.facts, export.notes
        self.exceptions = tuple(export.exceptions)

    def warnings(self) -> list[str]:
        notes = list(self._notes)
        if self.exceptions:
            kinds = "; ".join(self.exceptions)
            notes.insert(0, f"{self._runtime} gives the same ids, except on text with {kinds}.")
        return list(map(printable, notes))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(f"Exported {self._size:,} tokens for {self._runtime}.", "bold")
        yield from map(Text, self._facts)
        yield from (Text.assemble(("Note: ", "yellow"), note) for note in self.warnings())
        beside = "".join(f", and {path.name} beside it" for path in self._beside)
        yield Segment(printable(f"Wrote {self.shown_path}{beside}") + "\n")
