"""Check what a command is to read, then get its counts."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tokenloom.artifact.design import Design, plan_design
from tokenloom.commands.configure import Setup
from tokenloom.config.roots.adapt import AdaptConfig
from tokenloom.config.schema import TrainConfig
from tokenloom.config.stored import stored_config
from tokenloom.corpus import Shard, plan_shards
from tokenloom.counts.build import Job, add_counts, count_corpus, is_small
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts, open_counts
from tokenloom.counts.mix import check_mix
from tokenloom.counts.samples import Sampling
from tokenloom.errors import UserError
from tokenloom.runtime.budget import Budget, plan_budget
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.retry import with_retries
from tokenloom.runtime.workspace import Workspace
from tokenloom.text.pipeline import TextPipeline


@dataclass(frozen=True)
class Inputs:
    """A corpus or its counts, past every check that needs no counting."""

    config: TrainConfig | AdaptConfig
    pipeline: TextPipeline
    cut: tuple[str, ...]
    budget: Budget
    shards: list[Shard]
    given_counts: list[Counts]

    @property
    def groups(self) -> set[str] | None:
        """None while only reading the corpus can tell them."""
        return _known_groups(self.shards, self.given_counts)

    @property
    def identity(self) -> object:
        return [shard.identity for shard in self.shards], [c.manifest for c in self.given_counts]


@dataclass(frozen=True)
class Plan(Inputs):
    """A run of `train` or `count`."""

    design: Design

    @property
    def identity(self) -> object:
        return self.design, super().identity


def plan_run(setup: Setup[TrainConfig]) -> Plan:
    config = setup.config
    budget = plan_budget(config.threads, config.memory)
    given = open_given(config)
    design = plan_design(config, setup.base, given[0].pipeline if given else None)
    shards = plan_reading(setup, given, design.pipeline, "Use the same, or recount.")
    return Plan(design.config, design.pipeline, design.specials.cut, budget, shards, given, design)


def open_given(config: TrainConfig | AdaptConfig) -> list[Counts]:
    return [open_counts(Path(folder).expanduser().resolve()) for folder in config.counts]


def plan_reading(
    setup: Setup[TrainConfig | AdaptConfig],
    given: list[Counts],
    pipeline: TextPipeline,
    remedy: str,
) -> list[Shard]:
    """The shards to read, if no counts are `given`. `remedy` is for counts of another pipeline."""
    config = setup.config
    if given:
        _check_counts(given, pipeline, remedy)
        check_mix(config.mix, _known_groups([], given))
        return []
    corpus = config.corpus if setup.data is None else replace(config.corpus, path=None)
    shards = with_retries(
        lambda: plan_shards(corpus, setup.data, splits_cleanly=pipeline.splits_cleanly),
        repeatable=setup.data is None,
    )
    check_mix(config.mix, _known_groups(shards, []))
    return shards


def _known_groups(shards: list[Shard], given: list[Counts]) -> set[str] | None:
    if any(shard.groups is None for shard in shards):
        return None
    named = [shard.groups or () for shard in shards] + [tuple(counts.groups) for counts in given]
    return {group for groups in named for group in groups}


def _check_counts(given: list[Counts], pipeline: TextPipeline, remedy: str) -> None:
    folders = [counts.folder for counts in given]
    for counts in given:
        if folders.count(counts.folder) > 1:
            raise UserError(f"counts names {counts.folder} twice. Use mix to give it more weight.")
        if not (theirs := counts.pipeline).counts_like(pipeline):
            raise UserError(
                f"{counts.folder} was counted with normalizer={theirs.normalizer_name} and "
                f"pre_tokenizer={theirs.split_name}, which differ from this run's "
                f"({pipeline.normalizer_name}, {pipeline.split_name}). {remedy}"
            )


def obtain_counts(
    plan: Inputs, workspace: Workspace, progress: Progress, *, running_text_bytes: int
) -> tuple[Counts, int]:
    """The counts, and how many shards were not read because they had been counted already."""
    if len(plan.given_counts) == 1:
        return plan.given_counts[0], 0
    if plan.given_counts:
        return add_counts(plan.given_counts, workspace, plan.budget, progress), 0
    config, pipeline = plan.config, plan.pipeline
    engine, cluster = (
        (config.engine, config.cluster) if isinstance(config, TrainConfig) else ("auto", None)
    )
    native = pipeline.known_names is not None and (
        engine == "native"
        or (engine == "auto" and (plan.budget.chosen or not is_small(plan.shards)))
    )
    counting = Counting(pipeline, plan.cut, native)
    described = {
        "pipeline": asdict(pipeline),
        "cut": counting.cut,
        "counter": "native" if native else "generic",
        "config": stored_config(config),
        "shards": len(plan.shards),
        "first_shards": [shard.name for shard in plan.shards[:100]],
    }
    job = Job(plan.shards, counting, Sampling(config.corpus.holdout, running_text_bytes), described)
    return count_corpus(job, workspace, plan.budget, cluster, progress)
