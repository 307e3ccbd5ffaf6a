"""Run a command once, or once for each job of a sweep, with every job checked before the first."""

import hashlib
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

from tokenloom.commands.configure import Setup
from tokenloom.commands.counting import Plan
from tokenloom.errors import UserError
from tokenloom.runtime.manifest import Kind
from tokenloom.runtime.redact import redact
from tokenloom.runtime.workspace import check_target, open_workspace, target_of
from tokenloom.views.progress import ConsoleProgress
from tokenloom.views.summary import Summary

_WRITES: dict[str, Kind] = {"train": "tokenizer", "count": "counts"}


def run_once(name: str, setup: Setup) -> tuple[Path, Summary]:
    command, target = import_module(f"tokenloom.commands.{name}"), target_of(setup.config.out)
    check_target(target, _WRITES[name], overwrite=setup.config.overwrite)
    return target, command.run(command.plan(setup), target, ConsoleProgress())


def run_sweep(name: str, setups: Mapping[str, Setup]) -> Iterator[Summary]:
    """Each run lands in `out/<its label>`. Those that count the same text share its counts."""
    outs = {setup.config.out for setup in setups.values()}
    if len(outs) > 1:
        raise UserError("A sweep has one out, and puts each run in a folder under it.")
    command, root = import_module(f"tokenloom.commands.{name}"), target_of(outs.pop())
    with open_workspace(root) as shared:
        jobs = []
        for label, setup in setups.items():
            plan, target = command.plan(setup), root / _folder_name(label)
            done = shared.saved / f"done-{_digest(plan)}"
            if not (done.exists() and target.exists()):
                check_target(target, _WRITES[name], overwrite=setup.config.overwrite)
                jobs.append((plan, target, done))
        for plan, target, done in jobs:
            summary = command.run(plan, target, ConsoleProgress(), shared)
            shared.saved.mkdir(exist_ok=True)
            done.touch()  # so that the same sweep, cut short and started again, goes on from here
            yield summary


def _digest(plan: Plan) -> str:
    inputs = [shard.identity for shard in plan.shards], [c.manifest for c in plan.given_counts]
    return hashlib.sha256(repr((plan.design, inputs)).encode()).hexdigest()[:32]


def _folder_name(label: str) -> str:
    name = "".join(char if char.isalnum() else quote(char, safe="=,+") for char in redact(label))
    if len(name.encode()) > 200 or redact(label) != label:
        return f"{name[:40]}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name
