"""`sweep`, which is what `-m` is on the command line."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any, TypeVar

from tokenloom.api.calling import ConfigFiles, FolderResult, log_warnings
from tokenloom.errors import UserError
from tokenloom.runtime.process import explained_failures, import_rich

_Run = TypeVar("_Run", bound=FolderResult[Any])


class SweepResult(Mapping[str, _Run]):
    """Each run's result by its label, as `vocab_size=8000`. As a path it is the sweep's folder."""

    def __init__(self, runs: Mapping[str, _Run]) -> None:
        self._runs = runs
        self.path = next(iter(runs.values())).path.parent

    def __getitem__(self, label: str) -> _Run:
        return self._runs[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"SweepResult(path={str(self.path)!r}, runs={list(self)})"


def sweep(
    command: Callable[..., _Run],
    data: object | None = None,
    *,
    over: Mapping[str, Iterable[object]],
    config: ConfigFiles = None,
    **keys: object,
) -> SweepResult[_Run]:
    """Run a command that writes a folder once for each combination of the values in `over`.

    All runs are checked before the first starts, and each lands in a folder under `out`.

    >>> sizes = sweep(train, over={"vocab_size": [8000, 16_000]}, counts="counts", out="sweep")
    >>> evaluate(tokenizers=sizes, counts="counts", hidden_size=768).metrics["best_size"]
    """
    began, runs = time.perf_counter(), {}
    with explained_failures():
        import_rich()
        from tokenloom.commands.configure import configure
        from tokenloom.commands.run import require_repeatable, run_sweep
        from tokenloom.commands.table import COMMANDS

        name = getattr(command, "__name__", "")
        result = getattr(command, "__annotations__", {}).get("return")
        if name not in COMMANDS or not COMMANDS[name].writes or not isinstance(result, type):
            raise UserError("sweep takes a function that writes a folder, such as tokenloom.train.")
        require_repeatable(data, "A sweep")
        setups = {
            label: configure(name, config, _with_values(keys, values), data=data)
            for label, values in _combinations(over).items()
        }
        log_warnings(dict.fromkeys(each for setup in setups.values() for each in setup.warnings))
        for label, outcome in zip(setups, run_sweep(name, setups), strict=True):
            outcome.elapsed, began = time.perf_counter() - began, time.perf_counter()
            log_warnings(outcome.warnings())
            runs[label] = result(outcome)
    return SweepResult(runs)


def _with_values(keys: Mapping[str, object], values: Mapping[str, object]) -> dict[str, object]:
    if both := sorted(keys.keys() & values.keys()):
        raise UserError(f"{both[0]} is given in over and by itself. Keep one of them.")
    return {**keys, **values}


def _combinations(over: Mapping[str, Iterable[object]]) -> dict[str, dict[str, object]]:
    """The values of each run, by the label that the command line would give it."""
    choices: dict[str, dict[str, object]] = {}
    for key, values in sorted(over.items()):
        several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        choices[key] = {f"{key}={_as_typed(each)}": each for each in values} if several else {}
    if not choices or not all(choices.values()):
        raise UserError('over takes a list for each key, as {"vocab_size": [8000, 16000]}.')
    return {
        ",".join(labels): {
            key: choices[key][label] for key, label in zip(choices, labels, strict=True)
        }
        for labels in product(*choices.values())
    }


def _as_typed(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_as_typed(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_as_typed, value))}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
