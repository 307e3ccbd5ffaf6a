"""What a command is given beside its config: its inputs, its output and its progress."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tokenloom.config.schema import CorpusConfig
from tokenloom.runtime.budget import Budget, hold_libraries_to
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.retry import with_retries
from tokenloom.runtime.workspace import Workspace, open_workspace
from tokenloom.tokenizer.loading import Pretrained, load_each

if TYPE_CHECKING:
    from tokenloom.corpus.shards import Shard


class ChecksPassed(Exception):
    """Ends a run that was only to be checked. Its argument is the run's identity."""


def _anywhere(left: str, right: str) -> bool:
    return True


@dataclass(frozen=True)
class Run:
    base: Pretrained | None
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

    def load(self, names: Sequence[str]) -> list[Pretrained]:
        """The tokenizers that the config names."""
        return load_each([self.loaded.get(name, name) for name in names])

    def plan_shards(
        self, corpus: CorpusConfig, splits_cleanly: Callable[[str, str], bool] = _anywhere
    ) -> "list[Shard]":
        """Find and check the corpus. A long document is cut where `splits_cleanly` allows."""
        from tokenloom.corpus.plan import plan_shards

        corpus = corpus if self.data is None else replace(corpus, path=None)
        return with_retries(
            lambda: plan_shards(corpus, self.data, splits_cleanly=splits_cleanly),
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
