"""Run a command from Python, and wrap its outcome as a result."""

import json
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from tokenloom.runtime.manifest import MANIFEST, Json
from tokenloom.runtime.process import explained_failures, import_rich

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from tokenloom.views.outcome import Outcome

_Shown = TypeVar("_Shown", bound="Outcome")
Location = str | PathLike[str]
ConfigFiles = Location | Sequence[Location] | None
Section = Mapping[str, object]
AnyTokenizer = object
"""A folder, file or Hub id, a result, or a loaded tokenizer."""


class Result(Generic[_Shown]):
    """What a command gives back. `print` and notebooks show what the command line would."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome = cast(_Shown, outcome)

    def __repr__(self) -> str:
        return self.summary

    @property
    def summary(self) -> str:
        """What the command line would print."""
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as shown:
            console.print(self._outcome, crop=False)
        return shown.get().rstrip("\n")

    def _repr_mimebundle_(
        self, include: Sequence[str] | None = None, exclude: Sequence[str] | None = None
    ) -> dict[str, str]:
        return self._outcome._repr_mimebundle_(include or (), exclude or ())


class FolderResult(Result[_Shown]):
    """The result of a command that wrote a folder. It can stand wherever a path can."""

    def __init__(self, outcome: "Outcome") -> None:
        super().__init__(outcome)
        self.path = outcome.path

    @property
    def manifest(self) -> Json:
        """What the folder's `manifest.json` holds."""
        return json.loads((self.path / MANIFEST).read_bytes())

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__  # transformers takes str() of what it is given

    def __repr__(self) -> str:
        return f"{type(self).__name__}(path={str(self.path)!r})"


class TokenizerResult(FolderResult["Outcome"]):
    @cached_property
    def tokenizer(self) -> "PreTrainedTokenizerFast":
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path)


def call(name: str, data: object | None, file: ConfigFiles, keys: Section) -> "Outcome":
    began = time.perf_counter()
    with explained_failures():
        import_rich()
        from tokenloom.commands.configure import configure
        from tokenloom.commands.run import run_once

        setup = configure(name, file, keys, data=data)
        log_warnings(setup.warnings)
        outcome = run_once(name, setup)
    outcome.elapsed = time.perf_counter() - began
    log_warnings(outcome.warnings())  # a script never shows the outcome
    return outcome


def log_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("tokenloom").warning("tokenloom: %s", warning)
