"""Progress on standard error, or in a notebook. Anywhere else it is quiet but for warnings."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from tokenloom.runtime.printable import printable
from tokenloom.runtime.progress import Progress, Report, Unit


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
        with bars.Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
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
