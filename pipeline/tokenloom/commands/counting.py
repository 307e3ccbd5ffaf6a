"""The stages that commands share to get counts: check what is to be read, then count it."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.commands.run import Run
from tokenloom.config.adapting import AdaptConfig, ExtendConfig
from tokenloom.config.files import stored_config, stored_corpus
from tokenloom.config.schema import CorpusConfig, TrainConfig
from tokenloom.corpus.plan import as_read
from tokenloom.corpus.shards import Shard
from tokenloom.counts.build import CountJob, add_counts, count_corpus
from tokenloom.counts.counter import Counting, why_not_native
from tokenloom.counts.folder import Counts, groups_by_source, open_counts
from tokenloom.counts.mix import check_mix
from tokenloom.counts.origin import counted_corpus
from tokenloom.counts.samples import Sampling
from tokenloom.counts.workers import is_small
from tokenloom.errors import UserError
from tokenloom.runtime.budget import Budget
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace
from tokenloom.tokenizer.pipeline import TextPipeline

# So that one count serves any usual model.min_documents.
_LEAST_KEPT_DOCUMENTS = 8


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
    _check_documents(inputs, run)
    check_mix(config.mix, inputs.groups, groups_by_source(given or shards))
    if config.mix.alpha != 1 and len(inputs.groups or ()) == 1 and not run.checks_only:
        run.progress.warn(
            "mix.alpha does nothing with one group. Set corpus.group_by to make more."
        )
    return inputs


def _min_documents(config: TrainConfig | AdaptConfig) -> int:
    if isinstance(config, TrainConfig) or (isinstance(config, ExtendConfig) and config.new_tokens):
        return config.model.min_documents
    return 0


def _check_documents(inputs: Inputs, run: Run) -> None:
    """Refuse what needs documents told apart, where the inputs can't tell them."""
    least, given = _min_documents(inputs.config), inputs.given_counts
    if least > 1 and any(shard.rules.count_column for shard in inputs.shards):
        raise UserError(
            "model.min_documents needs documents, and the rows of corpus.count_column are none. "
            "Set model.min_documents=0, and use model.min_frequency."
        )
    for counts in given:
        if least > max(counts.kept_documents, 1):
            held = f"up to {counts.kept_documents}" if counts.kept_documents else "none"
            raise UserError(
                f"model.min_documents={least} needs to know each word's documents, and "
                f"{counts.folder} holds {held} of them.\n"
                f"Count again, with: tokenloom count model.min_documents={least}"
            )
        if counts.max_repeats != given[0].max_repeats:
            raise UserError(
                f"{given[0].folder} and {counts.folder} were counted with different values of "
                "corpus.max_repeats. Count again, with the same."
            )
    if given[1:] and not run.checks_only:
        corpus = inputs.corpus
        if any(source.dedup for source in (corpus, *corpus.sources.values())):
            run.progress.warn(
                "corpus.dedup held within each of the counts, so text that several have counts "
                "once for each. To keep it once in all, count the corpora together."
            )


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
    least, max_repeats = _min_documents(config), config.corpus.max_repeats
    kept_documents = max(least, _LEAST_KEPT_DOCUMENTS) if least > 1 else 0
    demanding = budget.bounded or not is_small(shards) or kept_documents or max_repeats
    wanted = engine == "native" or (engine == "auto" and bool(demanding))
    with progress.stage("Loading kernels") if wanted else nullcontext():
        obstacle = why_not_native(pipeline) if wanted else None
    native = wanted and not obstacle
    if obstacle:
        progress.warn(f"Counting takes the slow counter of tokenizers, because {obstacle}.")
    counting = Counting(pipeline, inputs.cut, native, max_repeats, kept_documents)
    recorded = {
        "pipeline": pipeline.to_stored(),
        "cut": counting.cut,
        "counter": "native" if native else "generic",
        **({"why_not_native": obstacle} if obstacle else {}),
        "max_repeats": max_repeats,
        "config": stored_config(config),
        "corpus": stored_corpus(inputs.corpus),
        "shards": len(shards),
        "first_shards": [shard.name for shard in shards[:100]],
    }
    job = CountJob(shards, counting, Sampling(config.corpus.holdout, sample_bytes), recorded)
    return count_corpus(job, workspace, budget, cluster, progress)
