"""From shards, or from other counts folders, to one counts folder. Finished work is reused."""

import hashlib
import json
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import total_size
from tokenloom.corpus.shards import Shard
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts, open_counts
from tokenloom.counts.parts import CountTask, Part, TaskMonitor, count_part
from tokenloom.counts.reduce import as_part, reduce_parts
from tokenloom.counts.samples import Sampling
from tokenloom.counts.workers import (
    Workers,
    cluster_executor,
    local_executor,
    plan_cluster_workers,
    plan_workers,
    run_all,
    thread_pool,
)
from tokenloom.errors import TransientError, UserError
from tokenloom.runtime.budget import MB, Budget
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, flush

# Under this much text, starting processes or a compiler costs more than it saves.
SMALL_CORPUS_BYTES = 32 * MB
# Beyond this many shards, the tiny ones are counted together.
_MANY_SHARDS, _BUNDLE_BYTES = 200, 16 * MB
_WORTH_RESUMING_BYTES = 100 * MB


@dataclass(frozen=True)
class CountJob:
    """A corpus to count, and how."""

    shards: Sequence[Shard]
    counting: Counting
    sampling: Sampling
    described: Mapping[str, object]
    """What the manifest says besides the counts."""

    def key(self, shards: Sequence[Shard]) -> str:
        """A digest of all that decides these shards' counts. A resumed run finds them by it."""
        decisive = [
            [shard.identity or secrets.token_hex() for shard in shards],
            self.counting.pipeline.to_stored(),
            self.counting.cut,
            asdict(self.sampling),
            [version("tokenloom"), version("tokenizers")],
        ]
        return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:32]


def is_small(shards: Sequence[Shard]) -> bool:
    size = total_size(shard.text_bytes for shard in shards)
    return size is not None and size < SMALL_CORPUS_BYTES


def count_corpus(
    job: CountJob, workspace: Workspace, budget: Budget, cluster: str | None, progress: Progress
) -> tuple[Counts, int]:
    """Count the corpus. Also returns how many of its shards an earlier run had finished."""
    folder, parts = workspace.saved / f"counts-{job.key(job.shards)}", workspace.saved / "parts"
    if folder.exists():
        return open_counts(folder), len(job.shards)
    bundles = _bundles(job, parts)
    parts.mkdir(parents=True, exist_ok=True)
    for stale in set(parts.iterdir()) - set(bundles):
        stale.rename(workspace.scratch / secrets.token_hex(8))  # never half a part under its name
    unread = {part: bundle for part, bundle in bundles.items() if not part.exists()}
    workers = _workers_for(job, len(unread), budget, cluster)
    tasks = [
        CountTask(bundle, job.counting, job.sampling, part, workspace.scratch, workers)
        for part, bundle in unread.items()
    ]
    with ExitStack() as stack:
        dask = cluster and stack.enter_context(
            cluster_executor(cluster, workers.count, workspace.scratch, progress)
        )
        try:
            with nullcontext(dask) if dask else local_executor(workers) as executor:
                _read(tasks, executor, workspace, progress)
        except TransientError as error:
            workspace.worth_keeping = True
            raise TransientError(
                f"{error}\nRun again with out={workspace.target} to go on from the finished shards."
            ) from error
        threads = workers.count * workers.threads_each
        with progress.stage("Adding up"):
            counts = reduce_parts(
                _finished_parts(bundles),
                workspace.scratch / folder.name,
                sampling=job.sampling,
                described=job.described,
                executor=dask or stack.enter_context(thread_pool(threads)),
                table_bytes=workers.table_bytes,
                native=job.counting.native,
            )
    flush(counts.folder)
    counts.folder.rename(folder)
    shutil.rmtree(parts.rename(workspace.scratch / secrets.token_hex(8)))
    return open_counts(folder), len(job.shards) - sum(map(len, unread.values()))


def add_counts(
    several: Sequence[Counts], workspace: Workspace, budget: Budget, progress: Progress
) -> Counts:
    """One folder that holds the sum of several with the same pipeline."""
    workers = plan_workers(budget, tasks=budget.threads, native=True, processes=False)
    sampling = Sampling(
        min(counts.sampling.holdout for counts in several),
        min(counts.sampling.running_text_bytes for counts in several),
    )
    described = {key: several[0].manifest[key] for key in ("pipeline", "config")}
    described["cut"] = sorted(set.intersection(*(set(counts.cut) for counts in several)))
    described["counter"] = " and ".join(sorted({counts.manifest["counter"] for counts in several}))
    described["shards"] = sum(counts.manifest["shards"] for counts in several)
    described["first_shards"] = [n for c in several for n in c.manifest["first_shards"]][:100]
    large = sum(counts.manifest["pretoken_bytes"] for counts in several) > SMALL_CORPUS_BYTES
    spills = Path(tempfile.mkdtemp(dir=workspace.scratch))
    with progress.stage("Adding up"), thread_pool(workers.count) as executor:
        calls = [(counts, spills / str(index)) for index, counts in enumerate(several)]
        summed = reduce_parts(
            run_all(executor, as_part, calls),
            workspace.scratch / f"{spills.name}-sum",
            sampling=sampling,
            described=described,
            executor=executor,
            table_bytes=workers.table_bytes,
            native=large,
        )
    shutil.rmtree(spills)
    return summed


def _bundles(job: CountJob, parts: Path) -> dict[Path, tuple[Shard, ...]]:
    """The shards of each part, by the folder that it will have."""
    bundles: list[list[Shard]] = []
    room = 0
    for shard in job.shards:
        size = shard.text_bytes or _BUNDLE_BYTES
        if size > room or len(job.shards) <= _MANY_SHARDS or shard.source != bundles[-1][0].source:
            bundles.append([])
            room = _BUNDLE_BYTES
        bundles[-1].append(shard)
        room -= size
    seen: Counter[str] = Counter()  # two sources may read the same files alike
    folders = {}
    for bundle in bundles:
        key = job.key(bundle)
        seen[key] += 1
        folders[parts / f"{key}-{seen[key]}"] = tuple(bundle)
    return folders


def _workers_for(job: CountJob, tasks: int, budget: Budget, cluster: str | None) -> Workers:
    portable = all(shard.portable for shard in job.shards)
    if cluster and not portable:
        raise UserError("A cluster can't read data held in Python. Save it, and use corpus.path.")
    native = job.counting.native
    if cluster:
        return plan_cluster_workers(budget, native=native, local=cluster == "local")
    if not portable or is_small(job.shards):
        return plan_workers(budget, tasks=tasks, native=native, processes=False)
    python_bound = any(shard.holds_gil for shard in job.shards)
    return plan_workers(budget, tasks=tasks, native=native, processes=python_bound or None)


def _read(
    tasks: list[CountTask], executor: Executor, workspace: Workspace, progress: Progress
) -> None:
    if not tasks:
        return
    total = total_size(shard.size for task in tasks for shard in task.shards)
    monitor = TaskMonitor(tasks)

    def on_tick() -> None:
        stored_bytes, text_bytes = monitor.read()
        workspace.worth_keeping |= text_bytes > _WORTH_RESUMING_BYTES
        report(text_bytes if total is None else stored_bytes)

    if tasks[0].counting.native:
        with progress.stage("Loading kernels"):
            tasks[0].counting.prepare()
    with monitor, progress.stage("Counting", total, "bytes") as report:
        run_all(executor, count_part, [(task,) for task in tasks], on_tick)


def _finished_parts(bundles: Mapping[Path, Sequence[Shard]]) -> list[Part]:
    """Load the parts, and refuse a source that gave no text, even beside others that did."""
    parts = {Part.load(folder): bundle[0].source for folder, bundle in bundles.items()}
    for source in dict.fromkeys(parts.values()):
        own = [part for part in parts if parts[part] == source]
        if not any(part.word_files for part in own):
            tally = sum((part.tally for part in own), ReadTally())
            raise UserError(
                f"{f'The source {source}' if source else 'The corpus'} has no text to count. Empty "
                f"documents: {tally.empty:,}; failed corpus.where: {tally.filtered:,}; broken: "
                f"{tally.broken:,}.\nCheck its path, column, where and drop."
            )
    return list(parts)
