"""What an export format declares, and what planning an export ends in: files or a refusal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError, printable, shortened
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer

TRAIN_THE_DEFAULT = "Train with model=bpe, model.alphabet=bytes and pre_tokenizer=qwen35."


class Refusal(UserError):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"Not exported: {printable(reason)}\n{remedy}")
        self.reason = reason


@dataclass(frozen=True)
class Export:
    """An export that has passed its checks, and what the summary says of it."""

    write: Callable[[Path], None]
    """Writes the files, and checks them by reading them back."""
    size: int
    facts: Sequence[str] = ()
    exceptions: Sequence[str] = ()
    """The narrow kinds of text on which the runtime's ids may differ."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class ExportFormat:
    """One choice of `format`. Its name is also the ending of its file."""

    name: str
    runtime: str
    plan: Callable[[LoadedTokenizer, Files | None], Export]
    """Checks a tokenizer, given with its folder's files unless it is a Python object."""
    is_ours: Callable[[Path], bool]
    """Whether tokenloom wrote that export, so that it may be replaced."""
    beside: tuple[str, ...] = ()
    """The endings of further files, which follow the export's whole name."""
    library: str | None = None
    """What it needs beyond tokenloom's own dependencies. The extra has the same name."""

    def files_of(self, target: Path) -> list[Path]:
        return [*(target.with_name(target.name + ending) for ending in self.beside), target]

    def check_target(self, target: Path, *, overwrite: bool) -> None:
        if not (there := [file for file in self.files_of(target) if file.exists()]):
            return
        if not all(file.is_file() for file in there) or not self.is_ours(target):
            raise UserError(
                f"{there[-1]} is not an export of this format by tokenloom, so it is never "
                "replaced. Choose another out."
            )
        if not overwrite:
            raise UserError(f"{there[-1]} already exists. Pass overwrite=true to replace it.")


def quoted(text: str) -> str:
    return repr(shortened(text, 40))
