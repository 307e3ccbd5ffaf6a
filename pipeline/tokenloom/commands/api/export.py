"""`export` as a Python function."""

from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from tokenloom.commands.api.calling import Location, Result, call


class ExportKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom export --help` gives their meanings."""

    tokenizer: Any
    format: Literal["gguf", "tiktoken"]
    out: Location | None
    overwrite: bool


class ExportResult(Result):
    """Can stand wherever a path can."""

    @property
    def path(self) -> Path:
        """The GGUF, or the rank file."""
        return self._outcome.path

    @property
    def exceptions(self) -> tuple[str, ...]:
        """The narrow kinds of text on which the runtime's ids may differ."""
        return self._outcome.exceptions

    def __fspath__(self) -> str:
        return str(self.path)


def export(*, config: Location | None = None, **keys: Unpack[ExportKeys]) -> ExportResult:
    """Write a tokenizer for llama.cpp or tiktoken, or raise `UserError` if their ids would differ.

    >>> export(tokenizer="tok", format="gguf", out="tok.gguf").path
    """
    return ExportResult(call("export", None, config, keys))
