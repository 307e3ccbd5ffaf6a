"""What every command gives back: something to print, which also shows in a notebook."""

from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.jupyter import JupyterMixin


class Outcome(JupyterMixin):
    failed = False
    """Whether the command line exits with 1."""
    path: Path
    """What was written, for a command that writes."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """The warnings to log when a Python caller may never print the outcome."""
        return []

    @property
    def shown_path(self) -> str:
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)


def has_colour(console: Console) -> bool:
    return console.color_system is not None and not console.no_color
