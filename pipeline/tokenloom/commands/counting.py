"""The stages that commands share to get counts: check what is to be read, then count it."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.adapting import AdaptConfig
from tokenloom.config.files import stored_config, stored_corpus
from tokenloom.config.schema import CorpusConfig, TrainConfig
from tokenloom.corpus.plan import as_read
from tokenloom.corpus.shards import Shard
from tokenloom.counts.build import CountJob, add_counts, count_corpus
from tokenloom.counts.counter import Counting, why_not_native
from tokenloom.counts.folder import Counts, open_counts
from tokenloom.counts.mix import check_mix
from tokenloom.counts.origin import counted_corpus
from tokenloom.counts.samples import Sampling
from tokenloom.counts.workers import is_small
from tokenloom.errors import UserError
from tokenloom.runtime.budget import Budget
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace
from tokenloom.tokenizer.pipeline import TextPipeline


@dataclass(frozen=True)
class Inputs:
    """The shards of a corpus or else its counts, past every check that needs no counting."""

    config: TrainConfig | AdaptConfig
    pipeline: TextPipeline
    cut: tuple[str, ...]
    """The special strings to take out of the text."""
    shards: list[Shard]
    given_counts: list[Counts]

    @property
    def groups(self) -> set[str] | None:
        """None while only reading the corpus can tell them."""
        if any(shard.groups is None for shard in self.shards):
            return None
        of_shards = {group for shard in self.shards for group in shard.groups or ()}
        return of_shards.union(*(counts.groups for counts in self.given_counts))

    @property
    def corpus(self) -> CorpusConfig:
        """The corpus keys to store: with the commits that are read, or those of the counts."""
        if not self.given_counts:
            return as_read(self.config.corpus, self.shards)
        counted = counted_corpus([counts.manifest for counts in self.given_counts])
        return replace(counted, holdout=self.config.corpus.holdout)

    @property
    def identity(self) -> object:
        files = [(shard.identity, shard.changed) for shard in self.shards]
        return files, [counts.manifest for counts in self.given_counts]


def open_given_counts(config: TrainConfig | AdaptConfig) -> list[Counts]:
    """The counts folders that the key `counts` names."""
    return [open_counts(Path(folder).expanduser().resolve()) for folder in config.counts]


def check_inputs(
    config: TrainConfig | AdaptConfig,
    run: Run,
    given: list[Counts],
    pipeline: TextPipeline,
    cut: tuple[str, ...],
    remedy: str = "Use the same, or recount.",
) -> Inputs:
    """Check the `given` counts, or else the corpus. `remedy` is for counts of another pipeline."""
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
    memory = getattr(config, "memory", None)
    shards = [] if given else run.plan_shards(config.corpus, pipeline.splits_cleanly, memory)
    inputs = Inputs(config, pipeline, cut, shards, given)
    check_mix(config.mix, inputs.groups)
    if config.mix.alpha != 1 and len(inputs.groups or ()) == 1 and not run.checks_only:
        run.progress.warn(
            "mix.alpha does nothing with one group. Set corpus.group_by to make more."
        )
    return inputs


def obtain_counts(
    inputs: Inputs, workspace: Workspace, budget: Budget, progress: Progress, sample_bytes: int
) -> tuple[Counts, int]:
    """Count the corpus, with `sample_bytes` of running text a group, or add the given counts.

    Also returns how many shards were not read because they had been counted already.
    """
    if len(inputs.given_counts) == 1:
        return inputs.given_counts[0], 0
    if inputs.given_counts:
        return add_counts(inputs.given_counts, workspace, budget, progress), 0

    config, pipeline, shards = inputs.config, inputs.pipeline, inputs.shards
    engine, cluster = (
        (config.engine, config.cluster) if isinstance(config, TrainConfig) else ("auto", None)
    )
    wanted = engine == "native" or (engine == "auto" and (budget.bounded or not is_small(shards)))
    with progress.stage("Loading kernels") if wanted else nullcontext():
        obstacle = why_not_native(pipeline) if wanted else None
    native = wanted and not obstacle
    if obstacle:
        progress.warn(f"Counting takes the slow counter of tokenizers, because {obstacle}.")
    counting = Counting(pipeline, inputs.cut, native)
    recorded = {
        "pipeline": pipeline.to_stored(),
        "cut": counting.cut,
        "counter": "native" if native else "generic",
        **({"why_not_native": obstacle} if obstacle else {}),
        "config": stored_config(config),
        "corpus": stored_corpus(inputs.corpus),
        "shards": len(shards),
        "first_shards": [shard.name for shard in shards[:100]],
    }
    job = CountJob(shards, counting, Sampling(config.corpus.holdout, sample_bytes), recorded)
    return count_corpus(job, workspace, budget, cluster, progress)
