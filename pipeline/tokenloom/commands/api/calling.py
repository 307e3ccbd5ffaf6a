"""What the Python functions share: the call, and the results that wrap an outcome."""

import logging
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenloom.views.outcome import Outcome

Location = str | PathLike[str]
Section = Mapping[str, Any]


class Result:
    """`print` shows what the command line would, and so does a notebook."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome: Any = outcome

    def __repr__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as shown:
            console.print(self._outcome, crop=False)
        return shown.get().rstrip("\n")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self._outcome._repr_mimebundle_(include or (), exclude or ())


class FolderResult(Result):
    """Can stand wherever a path can."""

    def __init__(self, outcome: "Outcome") -> None:
        super().__init__(outcome)
        self.path = outcome.path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(path={str(self.path)!r})"


class TokenizerResult(FolderResult):
    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path)


def call(
    name: str, data: object | None, file: Location | None, keys: Mapping[str, Any]
) -> "Outcome":
    from tokenloom.commands.configure import configure
    from tokenloom.commands.dispatch import run_once

    outcome = run_once(name, configure(name, file, keys, data=data))
    for warning in outcome.warnings():  # a script never shows the outcome
        logging.getLogger("tokenloom").warning("tokenloom: %s", warning)
    return outcome
