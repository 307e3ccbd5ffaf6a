"""The commands as Python functions."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

if TYPE_CHECKING:
    from tokenloom.views.summary import Summary

Location = str | PathLike[str]
Section = Mapping[str, Any]


class TrainKeys(TypedDict, total=False):
    """The keys of the command line. `tokenloom train --help` gives their meanings."""

    recipe: str | None
    base: Any
    corpus: Section | Location
    counts: Location | Sequence[Location]
    mix: Section
    normalizer: str | Section | None
    pre_tokenizer: str | Section
    model: str | Section
    vocab_size: int | Literal["auto"]
    allow_smaller: bool
    specials: Section
    chat: str | Section | None
    model_max_length: int | None
    engine: Literal["auto", "tokenizers", "native"]
    threads: int | None
    memory: int | str | None
    thinning: int | None
    cluster: str | None
    out: Location | None
    overwrite: bool


class _Result:
    """Can stand wherever a path can, and shows its summary in a notebook."""

    def __init__(self, path: Path, summary: "Summary") -> None:
        self.path = path
        self._summary = summary

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(path={str(self.path)!r})"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self._summary._repr_mimebundle_(include or (), exclude or ())


class CountResult(_Result):
    """`.path` is the counts folder."""


class TrainResult(_Result):
    """`.path` is the tokenizer folder, and `.tokenizer` loads it."""

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path)


def train(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[TrainKeys]
) -> TrainResult:
    """Train a tokenizer on `data`, `corpus` or `counts`, and write its folder.

    `data` is texts, a data frame or a `datasets` object. `config` is a YAML file of keys.

    >>> train(rows, vocab_size=8000, corpus={"column": "body"}, out="tok").path
    """
    return TrainResult(*_run("train", data, config, keys))


def count(
    data: object | None = None, *, config: Location | None = None, **keys: Unpack[TrainKeys]
) -> CountResult:
    """Read a corpus once, into counts that `train(counts=…)` takes at any size, model or mix."""
    return CountResult(*_run("count", data, config, keys))


def _run(
    name: str, data: object | None, file: Location | None, keys: Mapping[str, Any]
) -> tuple[Path, "Summary"]:
    from tokenloom.commands.configure import configure
    from tokenloom.commands.dispatch import run_once

    base = keys.get("base")
    loaded_base = None if isinstance(base, str | PathLike) else base
    setup = configure(name, file, keys, data=data, loaded_base=loaded_base)
    path, summary = run_once(name, setup)
    for warning in summary.warnings():  # a script never shows the summary
        logging.getLogger("tokenloom").warning("tokenloom: %s", warning)
    return path, summary
