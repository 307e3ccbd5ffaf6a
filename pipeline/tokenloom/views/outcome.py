"""What views share: progress, the outcome that a command gives back, and the look of tokens."""

import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import progress as bars
from rich.console import Console, ConsoleOptions, RenderResult
from rich.jupyter import JupyterMixin
from rich.segment import Segment
from rich.text import Text

from tokenloom.errors import printable
from tokenloom.measure.tokens import Span
from tokenloom.runtime.progress import Progress, Report, Unit

# Okabe and Ito's colours, which colour-blind readers can tell apart. Black reads well on each.
PALETTE = ("#56B4E9", "#E69F00", "#CC79A7", "#F0E442")

_MARKS = {" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"}
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp", "Zs")


class Outcome(JupyterMixin):
    failed = False
    """Whether the command line exits with 1."""
    path: Path
    """What was written, for a command that writes."""
    elapsed = 0.0
    """The seconds that the whole command took, with its imports, downloads and checks."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """The warnings to log when a Python caller may never print the outcome."""
        return []

    @property
    def shown_path(self) -> str:
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)


class FinishedEarlier(Outcome):
    """A run of a sweep that was cut short after it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield unwrapped(f"Kept from the sweep that was cut short: {self.shown_path}")


def has_colour(console: Console) -> bool:
    return console.color_system is not None and not console.no_color


def legible(text: str) -> str:
    """`text` with a mark for each space and line end, and an escape for all else that is unseen."""
    shown = "".join(_MARKS.get(char) or _escaped(char) for char in text)
    # A mark without its letter would sit on whatever is printed before it.
    return f"◌{shown}" if shown and unicodedata.category(shown[0])[0] == "M" else shown


def _escaped(char: str) -> str:
    mistakable = char in _MARKS.values() or char == "\ufffd"
    return ascii(char)[1:-1] if mistakable or unicodedata.category(char) in _UNSEEN else char


def times(span: Span) -> str:
    """The mark of a span that takes several tokens, as in 🦊×3. Empty for one token."""
    return f"×{len(span.ids)}" if len(span.ids) > 1 else ""


def style_of(index: int) -> str:
    return f"black on {PALETTE[index % len(PALETTE)]}"


def coloured_tokens(spans: Sequence[Span], *, colour: bool) -> Text:
    texts = [printable(span.text) + times(span) for span in spans]
    if not colour:
        return Text("|".join(texts))
    return Text.assemble(*((text, style_of(index)) for index, text in enumerate(texts)))


def note_lines(notes: Iterable[str]) -> Iterator[Text]:
    return (Text.assemble(("Note: ", "yellow"), note) for note in notes)


def unwrapped(line: str) -> Segment:
    """A line that is never wrapped, so that it can be copied."""
    return Segment(printable(line) + "\n")


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)

    @contextmanager
    def show(self, name: str, total: int | None, unit: Unit) -> Iterator[Report]:
        columns: list[bars.ProgressColumn | str] = [name, bars.BarColumn(24)]
        if unit == "bytes":
            columns += [bars.DownloadColumn(), bars.TransferSpeedColumn()]
        elif unit:
            columns += [bars.MofNCompleteColumn(), unit]
        columns.append(bars.TimeElapsedColumn())
        if total:
            columns += ["left", bars.TimeRemainingColumn()]
        console = self._console
        if console.is_jupyter:  # where Rich's bars would need ipywidgets
            with _notebook_bar(name, total, unit) as report:
                yield report
            return
        # Bars in several threads would each put back another's stand-in for the streams.
        alone = threading.current_thread() is threading.main_thread()
        with bars.Progress(
            *columns,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=alone,
            redirect_stderr=alone,
        ) as shown:
            task = shown.add_task(name, total=total)
            yield lambda done: shown.update(task, completed=done)

    def warn(self, message: str) -> None:
        self._console.print(Text(printable(message), "yellow"), soft_wrap=True)


@contextmanager
def _notebook_bar(name: str, total: int | None, unit: Unit) -> Iterator[Report]:
    from tqdm import tqdm

    symbol = "B" if unit == "bytes" else f" {unit}"
    with tqdm(desc=name, total=total, unit=symbol, unit_scale=True, leave=False) as bar:

        def report(done: int) -> None:
            bar.update(done - bar.n)

        yield report
