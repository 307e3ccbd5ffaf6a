"""Run a command once, or once for each job of a sweep, with every job checked before the first.

A command that writes a folder has `WRITES`, the folder's kind; `plan(setup)`, whose result has an
`identity` that says what it reads; and `run(plan, target, progress, shared)`. Any other has only
`run(setup, progress)`.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tokenloom.commands.configure import Setup
from tokenloom.errors import UserError
from tokenloom.runtime.redact import redact
from tokenloom.runtime.workspace import check_target, open_workspace, target_of
from tokenloom.views.outcome import Outcome
from tokenloom.views.progress import ConsoleProgress


def run_once(name: str, setup: Setup[Any]) -> Outcome:
    command = import_module(f"tokenloom.commands.{name}")
    if not hasattr(command, "WRITES"):
        return command.run(setup, ConsoleProgress())
    with _in_one_process([setup]):
        target = target_of(setup.config.out)
        check_target(target, command.WRITES, overwrite=setup.config.overwrite)
        return command.run(command.plan(setup), target, ConsoleProgress())


def run_sweep(name: str, setups: Mapping[str, Setup[Any]]) -> Iterator[Outcome]:
    """Each run lands in `out/<its label>`. Those that count the same text share its counts."""
    outs = {getattr(setup.config, "out", None) for setup in setups.values()}
    if len(outs) > 1:
        raise UserError("A sweep has one out, and puts each run in a folder under it.")
    command, out = import_module(f"tokenloom.commands.{name}"), outs.pop()
    if not hasattr(command, "WRITES"):
        for label, setup in setups.items():
            own = {"out": str(Path(out, _folder_name(label), Path(out).name))} if out else {}
            yield run_once(name, replace(setup, config=replace(setup.config, **own)))
        return
    root = target_of(out)
    with _in_one_process(setups.values()), open_workspace(root) as shared:
        jobs = []
        for label, setup in setups.items():
            plan, target = command.plan(setup), root / _folder_name(label)
            digest = hashlib.sha256(repr(plan.identity).encode()).hexdigest()[:32]
            done = shared.saved / f"done-{digest}"
            if not (done.exists() and target.exists()):
                check_target(target, command.WRITES, overwrite=setup.config.overwrite)
                jobs.append((plan, target, done))
        for plan, target, done in jobs:
            outcome = command.run(plan, target, ConsoleProgress(), shared)
            shared.saved.mkdir(exist_ok=True)
            done.touch()  # so that the same sweep, cut short and started again, goes on from here
            yield outcome


def _in_one_process(setups: Iterable[Setup[Any]]) -> AbstractContextManager[None]:
    """A launcher starts a command that can tune once for each device, and only one may run it."""
    sections = [setup.config.tune for setup in setups if hasattr(setup.config, "tune")]
    # A user's launched script may call the function in one process alone, with none to meet.
    program = getattr(sys.modules["__main__"], "main", None)
    if not sections or getattr(program, "__module__", None) != "tokenloom.cli":
        return nullcontext()
    from tokenloom.adapt.tuning.launch import as_main_process

    return as_main_process(tunes=any(tune.minutes or tune.steps for tune in sections))


def _folder_name(label: str) -> str:
    name = "".join(char if char.isalnum() else quote(char, safe="=,+") for char in redact(label))
    if len(name.encode()) > 200 or redact(label) != label:
        return f"{name[:40]}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name
