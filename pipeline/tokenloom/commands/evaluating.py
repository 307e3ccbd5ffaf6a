"""The first half of `evaluate`: find the tokenizers and the text, and check both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokenloom.commands.configure import Setup
from tokenloom.config.roots.evaluate import EvaluateConfig
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus import Shard, plan_shards
from tokenloom.corpus.parallel import Parallel, read_parallel
from tokenloom.counts.folder import Counts, open_counts
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.subject import Subject, make_subject
from tokenloom.runtime.budget import Budget, hold_libraries_to, plan_budget
from tokenloom.runtime.retry import with_retries


@dataclass(frozen=True)
class Plan:
    config: EvaluateConfig
    budget: Budget
    subjects: list[Subject]
    shards: list[Shard]
    counts: list[Counts]
    parallel: Parallel | None

    @property
    def identity(self) -> object:
        text = [shard.identity for shard in self.shards], [each.manifest for each in self.counts]
        return self.config, [subject.spec for subject in self.subjects], text, self.parallel


def plan_evaluation(setup: Setup[EvaluateConfig]) -> Plan:
    config = setup.config
    budget = plan_budget(config.threads, None)
    parallel = read_parallel(config.parallel) if config.parallel else None
    folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config.counts)
    counts = list(map(open_counts, folders))
    # Filled below: a mistake in the corpus shows before any tokenizer is downloaded.
    voters: list[Subject] = []
    shards = [] if counts else _plan_corpus(setup, voters)

    names = list(dict.fromkeys(run for name in config.tokenizers for run in _runs_of(name)))
    with hold_libraries_to(budget):  # the first encoding sizes the pool of threads
        subjects = list(map(make_subject, names, setup.load(names)))
        voters += (subject for subject in subjects if subject.can_be_cut)
    return Plan(config, budget, subjects, shards, counts, parallel)


def _plan_corpus(setup: Setup[EvaluateConfig], voters: Sequence[Subject]) -> list[Shard]:
    corpus = setup.config.corpus
    if not (corpus.path or corpus.sources):
        if setup.config.parallel and corpus == CorpusConfig():
            return []
        raise UserError("evaluate needs text to measure on. Set corpus.path, counts or parallel.")
    return with_retries(
        lambda: plan_shards(corpus, setup.data, splits_cleanly=partial(_all_agree, voters)),
        repeatable=setup.data is None,
    )


def _all_agree(subjects: Sequence[Subject], left: str, right: str) -> bool:
    """A long document is cut where that changes no tokenizer's tokens."""
    return all(subject.cuts_cleanly(left, right) for subject in subjects)


def _runs_of(name: str) -> Iterator[str]:
    """A folder that holds only tokenizer folders, as a sweep's does, stands for those."""
    folder = Path(name).expanduser()
    own_files = ("tokenizer*", "vocab.*", "*.model")
    runs = []
    if folder.is_dir() and not any(f.is_file() for own in own_files for f in folder.glob(own)):
        runs = [file.parent.name for file in folder.glob("[!.]*/tokenizer.json")]
    if not runs:
        yield name
    yield from (f"{name.rstrip('/')}/{run}" for run in sorted(runs, key=_by_number))


def _by_number(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
