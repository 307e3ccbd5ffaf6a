"""What an export format declares, and what planning an export ends in: files or a refusal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError, printable, shortened
from tokenloom.export.differences import Difference
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer

TRAIN_THE_DEFAULT = "Train with model=bpe, model.alphabet=bytes and pre_tokenizer=qwen35."


class Refusal(UserError):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"Not exported: {printable(reason)}\n{remedy}")
        self.reason, self.remedy = reason, remedy


@dataclass(frozen=True)
class Export:
    """An export that has passed its checks, and what the summary says of it."""

    write: Callable[[Path], None]
    """Writes the files, and checks them by reading them back."""
    size: int
    facts: Sequence[str] = ()
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()

    @property
    def exceptions(self) -> list[str]:
        """The narrow kinds of text on which the runtime's ids may differ."""
        return [difference.kind for difference in self.differences]


@dataclass(frozen=True)
class ExportFormat:
    """One choice of `format`."""

    name: str
    runtime: str
    plan: Callable[[LoadedTokenizer, Files | None], Export]
    """Checks a tokenizer, given with its folder's files unless it is a Python object."""
    is_ours: Callable[[Path], bool]
    """Whether tokenloom wrote that export, so that it may be replaced."""
    beside: tuple[str, ...] = ()
    """The endings of further files, which follow the export's whole name."""
    extra: str | None = None
    """The extra of tokenloom that it needs."""
    encode: Callable[[Path, str], list[int] | None] | None = None
    """The real runtime's ids for a text, or None where that isn't installed."""
    wraps: bool = False
    """Whether those ids have the special tokens that `encode` puts around a text."""
    own_ending: str | None = None
    is_folder: bool = False

    @property
    def ending(self) -> str:
        return "" if self.is_folder else self.own_ending or f".{self.name}"

    def files_of(self, target: Path) -> list[Path]:
        return [*(target.with_name(target.name + ending) for ending in self.beside), target]

    def check_target(self, target: Path, *, overwrite: bool) -> None:
        if not (there := [file for file in self.files_of(target) if file.exists()]):
            return
        if self.is_folder and target.is_dir() and not any(target.iterdir()):
            return
        if any(file.is_dir() != self.is_folder for file in there) or not self.is_ours(target):
            raise UserError(
                f"{there[-1]} is not an export of this format by tokenloom, so it is never "
                "replaced. Choose another out."
            )
        if not overwrite:
            raise UserError(f"{there[-1]} already exists. Pass overwrite=true to replace it.")


def quoted(text: str) -> str:
    return repr(shortened(text, 40))
