"""Run a command, once or for each run of a sweep, and give it its inputs, output and progress."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from tokenloom.commands.configure import Setup
from tokenloom.commands.table import COMMANDS
from tokenloom.config.schema import CorpusConfig
from tokenloom.errors import UserError, redact, with_retries
from tokenloom.runtime.budget import Budget, hold_libraries_to
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, check_target, open_workspace, target_of
from tokenloom.tokenizer.loading import LoadedTokenizer, load_each
from tokenloom.views.outcome import ConsoleProgress, FinishedEarlier, Outcome

if TYPE_CHECKING:
    from tokenloom.corpus.shards import Shard


class ChecksPassed(Exception):
    """Ends a run that was only to be checked. Its argument is the run's identity."""


def _anywhere(left: str, right: str) -> bool:
    return True


@dataclass(frozen=True)
class Run:
    base: LoadedTokenizer | None
    """The tokenizer that the key `base` names."""
    data: object | None
    """The corpus, if it was given as a Python object."""
    loaded: Mapping[str, object]
    """The tokenizers that were given as Python objects, by their names in the config."""
    progress: Progress
    target: Path
    """The folder to write, for a command that writes one."""
    sweep: Workspace | None = None
    """Where the runs of a sweep keep the counts that they share."""
    checks_only: bool = False
    stated: frozenset[str] = frozenset()
    """The keys that the user wrote, even with their default values."""

    def load(self, names: Sequence[str]) -> list[LoadedTokenizer]:
        """The tokenizers that the config names."""
        return load_each([self.loaded.get(name, name) for name in names])

    def plan_shards(
        self,
        corpus: CorpusConfig,
        splits_cleanly: Callable[[str, str], bool] = _anywhere,
        memory: int | None = None,
    ) -> "list[Shard]":
        """Find and check the corpus. A long document is cut where `splits_cleanly` allows."""
        from tokenloom.corpus.plan import plan_shards

        corpus = corpus if self.data is None else replace(corpus, path=None)
        return with_retries(
            lambda: plan_shards(corpus, self.data, splits_cleanly=splits_cleanly, memory=memory),
            repeatable=self.data is None,
        )

    @contextmanager
    def start(self, identity: object, budget: Budget) -> Iterator[Workspace]:
        """End the checks and begin the long work, in a workspace beside the target.

        A sweep takes all its runs this far before it starts the first. The `repr` of `identity`,
        which holds what the run reads, tells it which were finished before it was cut short.
        """
        if self.checks_only:
            raise ChecksPassed(identity)
        with open_workspace(self.target) as workspace, hold_libraries_to(budget):
            yield workspace


def run_once(name: str, setup: Setup) -> Outcome:
    if not (kind := COMMANDS[name].writes):
        return _call(name, setup, Path())
    with _in_one_process(name, [setup]):
        target = target_of(setup.config.out)
        check_target(target, kind, overwrite=setup.config.overwrite)
        return _call(name, setup, target)


def run_sweep(name: str, setups: Mapping[str, Setup]) -> Iterator[Outcome]:
    """Run each setup into `out/<its label>`. Those that count the same text share its counts."""
    outs = {getattr(setup.config, "out", None) for setup in setups.values()}
    if len(outs) > 1:
        raise UserError("A sweep has one out, and puts each run in a folder under it.")
    kind, out = COMMANDS[name].writes, outs.pop()
    if not kind:
        for label, setup in setups.items():
            own = {"out": str(Path(out, _folder_name(label), Path(out).name))} if out else {}
            yield run_once(name, replace(setup, config=replace(setup.config, **own)))
        return

    root = target_of(out)
    with _in_one_process(name, setups.values()), open_workspace(root) as shared:
        runs = []
        for label, setup in setups.items():
            target = root / _folder_name(label)
            done = shared.saved / f"done-{_checked_digest(name, setup, target)}"
            # Nothing tells whether data in Python is still what a finished run read.
            finished = done.exists() and target.exists() and setup.data is None
            if not finished:
                check_target(target, kind, overwrite=setup.config.overwrite)
            runs.append((setup, target, done, finished))
        for setup, target, done, finished in runs:
            if finished:
                yield FinishedEarlier(target)
                continue
            outcome = _call(name, setup, target, shared)
            shared.saved.mkdir(exist_ok=True)
            done.touch()  # so that the same sweep, cut short and started again, goes on from here
            yield outcome


def require_repeatable(data: object, reader: str) -> None:
    if isinstance(data, Iterator):
        raise UserError(
            f"{reader} reads its data more than once, and a generator can be read only once. "
            "Pass list(data), or a dataset."
        )


def _call(
    name: str, setup: Setup, target: Path, sweep: Workspace | None = None, checks_only: bool = False
) -> Outcome:
    command = getattr(import_module(f"tokenloom.commands.{name}"), name)
    run = Run(setup.base, setup.data, setup.loaded, ConsoleProgress(), target, sweep, checks_only)
    return command(setup.config, replace(run, stated=setup.stated))


def _checked_digest(name: str, setup: Setup, target: Path) -> str:
    """Take a command as far as `Run.start`, and name what it would do."""
    try:
        _call(name, setup, target, checks_only=True)
    except ChecksPassed as passed:
        return hashlib.sha256(repr(passed.args[0]).encode()).hexdigest()[:32]
    raise AssertionError(f"{name} writes a folder, so it must call Run.start")


def _in_one_process(name: str, setups: Iterable[Setup]) -> AbstractContextManager[None]:
    """Let only one process run the command, where `accelerate launch` started one a device."""
    sections = [setup.config.tune for setup in setups if hasattr(setup.config, "tune")]
    # A user's launched script may call the function in one process alone, with none to meet.
    program = getattr(sys.modules["__main__"], "main", None)
    probing = name == "probe"
    if not (sections or probing) or getattr(program, "__module__", None) != "tokenloom.cli":
        return nullcontext()
    from tokenloom.modelling.launch import as_main_process

    tunes = any(tune.minutes or tune.steps for tune in sections)
    return as_main_process(tunes=tunes, probing=probing)


def _folder_name(label: str) -> str:
    name = "".join(char if char.isalnum() else quote(char, safe="=,+") for char in redact(label))
    if len(name.encode()) > 200 or redact(label) != label:
        return f"{name[:40]}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name
