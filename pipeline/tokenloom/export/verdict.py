"""What looking at a tokenizer ends in: a refusal, or files to write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError
from tokenloom.runtime.printable import printable

TRAIN_THE_DEFAULT = "Train with model=bpe, model.alphabet=bytes and pre_tokenizer=qwen35."


class Refusal(UserError):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"Not exported: {printable(reason)}\n{remedy}")
        self.reason = reason


@dataclass(frozen=True)
class Export:
    write: Callable[[Path], None]
    """Writes the files, and checks them by reading them back."""
    size: int
    facts: Sequence[str]
    exceptions: Sequence[str]
    """The narrow kinds of text on which the runtime's ids may differ."""
    notes: Sequence[str]


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
