"""From shards, or from other counts folders, to one counts folder. Finished work is reused."""

import hashlib
import json
import math
import secrets
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import lengths_of
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import check_all_was_found
from tokenloom.corpus.shards import Shard
from tokenloom.counts.counter import Counting
from tokenloom.counts.deduplicate import deduplicated
from tokenloom.counts.folder import Counts, groups_by_source, open_counts, write_parquet
from tokenloom.counts.origin import recorded_origin
from tokenloom.counts.parts import (
    BUCKETS,
    CountTask,
    PartialCounts,
    TaskMonitor,
    count_part,
    read_sample,
    spill_samples,
    spill_words,
    sum_buckets,
)
from tokenloom.counts.samples import Sampling, sum_samples
from tokenloom.counts.table import MAX_PRETOKEN_BYTES
from tokenloom.counts.workers import (
    SMALL_CORPUS_BYTES,
    cluster_executor,
    local_executor,
    plan_shard_workers,
    plan_workers,
    run_all,
    thread_pool,
)
from tokenloom.errors import TransientError
from tokenloom.runtime.budget import MB, Budget, total_size
from tokenloom.runtime.manifest import write_json, write_manifest
from tokenloom.runtime.progress import Progress
from tokenloom.runtime.workspace import Workspace, flush

# Beyond this many shards, the tiny ones are counted together.
_MANY_SHARDS, _BUNDLE_BYTES = 200, 16 * MB
_WORTH_RESUMING_BYTES = 100 * MB
# Small sums stay in the processor's cache, and are the faster for it.
_SPILLED_BYTES_A_SUM = 8_000_000


@dataclass(frozen=True)
class CountJob:
    """A corpus to count, and how."""

    shards: Sequence[Shard]
    counting: Counting
    sampling: Sampling
    recorded: Mapping[str, object]
    """What the manifest says besides the counts."""

    def key(self, shards: Sequence[Shard]) -> str:
        """A digest of all that decides these shards' counts. A resumed run finds them by it."""
        decisive: list[object] = [
            [shard.identity or secrets.token_hex() for shard in shards],
            self.counting.pipeline.to_stored(),
            self.counting.cut,
            asdict(self.sampling),
            [version("tokenloom"), version("tokenizers")],
        ]
        if any(by_document := (self.counting.max_repeats, self.counting.kept_documents)):
            decisive.append(by_document)
        return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:32]


def count_corpus(
    job: CountJob, workspace: Workspace, budget: Budget, cluster: str | None, progress: Progress
) -> tuple[Counts, int]:
    """Count the corpus. Also returns how many of its shards an earlier run had finished."""
    folder, parts = workspace.saved / f"counts-{job.key(job.shards)}", workspace.saved / "parts"
    _discard_outdated({folder: job.shards}, workspace)
    if folder.exists():
        return open_counts(folder), len(job.shards)
    shards = deduplicated(job.shards, workspace.scratch, budget, cluster, progress)
    bundles = _bundles(replace(job, shards=shards), parts)
    _discard_outdated(bundles, workspace)
    parts.mkdir(parents=True, exist_ok=True)
    for stale in set(parts.iterdir()) - set(bundles):
        stale.rename(workspace.scratch / secrets.token_hex(8))  # never half a part under its name
    unread = {part: bundle for part, bundle in bundles.items() if not part.exists()}
    workers = plan_shard_workers(
        job.shards, len(unread), budget, cluster, native=job.counting.native
    )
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
            finished = _finished_parts(bundles)
            counts = reduce_parts(
                finished,
                workspace.scratch / folder.name,
                sampling=job.sampling,
                recorded={**job.recorded, "sources": _sources(finished, bundles)},
                executor=dask or stack.enter_context(thread_pool(threads)),
                table_bytes=workers.table_bytes,
                native=job.counting.native,
                kept_documents=job.counting.kept_documents,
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
    recorded = recorded_origin([counts.manifest for counts in several])
    recorded["pipeline"] = several[0].manifest["pipeline"]
    recorded["cut"] = sorted(set.intersection(*(set(counts.cut) for counts in several)))
    recorded["counter"] = " and ".join(sorted({counts.manifest["counter"] for counts in several}))
    recorded["max_repeats"] = several[0].max_repeats
    kept_documents = min(counts.kept_documents for counts in several)
    recorded["sources"] = groups_by_source(several)
    recorded["shards"] = sum(counts.manifest["shards"] for counts in several)
    recorded["first_shards"] = [n for c in several for n in c.manifest["first_shards"]][:100]
    large = sum(counts.manifest["pretoken_bytes"] for counts in several) > SMALL_CORPUS_BYTES
    spills = Path(tempfile.mkdtemp(dir=workspace.scratch))
    with progress.stage("Adding up"), thread_pool(workers.count) as executor:
        calls = [(c, spills / str(index), kept_documents > 0) for index, c in enumerate(several)]
        summed = reduce_parts(
            run_all(executor, as_part, calls),
            workspace.scratch / f"{spills.name}-sum",
            sampling=sampling,
            recorded=recorded,
            executor=executor,
            table_bytes=workers.table_bytes,
            native=large,
            kept_documents=kept_documents,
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


def _discard_outdated(folders: Mapping[Path, Sequence[Shard]], workspace: Workspace) -> None:
    """Discard the counts of files that have changed, though their size and `mtime` have not."""
    record = workspace.saved / "changed.json"
    before = json.loads(record.read_bytes()) if record.exists() else {}
    now = {f.name: max(shard.changed for shard in shards) for f, shards in folders.items()}
    for folder in filter(Path.exists, folders):
        # Without a record, the counts are good if they are younger than the files.
        known = before.get(folder.name, min(now[folder.name], folder.stat().st_mtime_ns))
        if known != now[folder.name]:
            folder.rename(workspace.scratch / secrets.token_hex(8))
    workspace.saved.mkdir(parents=True, exist_ok=True)
    write_json(draft := workspace.scratch / secrets.token_hex(8), before | now)
    draft.replace(record)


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


def _finished_parts(bundles: Mapping[Path, Sequence[Shard]]) -> list[PartialCounts]:
    """Load the parts, and refuse a source that gave no text, even beside others that did."""
    parts = {PartialCounts.load(folder): bundle[0].source for folder, bundle in bundles.items()}
    tallies: dict[str, ReadTally] = defaultdict(ReadTally)
    for part, source in parts.items():
        tallies[source] += part.tally
    for source in tallies.keys() - {source for part, source in parts.items() if part.word_files}:
        tallies[source].documents = 0  # they held nothing but special tokens or spaces
    check_all_was_found(list(chain.from_iterable(bundles.values())), tallies, "count")
    return list(parts)


def _sources(
    parts: Sequence[PartialCounts], bundles: Mapping[Path, Sequence[Shard]]
) -> dict[str, list[str]]:
    """The groups that reading found in each source."""
    read = [replace(bundles[part.folder][0], groups=tuple(part.groups)) for part in parts]
    return groups_by_source(read)


def reduce_parts(
    parts: Sequence[PartialCounts],
    folder: Path,
    *,
    sampling: Sampling,
    recorded: Mapping[str, object],
    executor: Executor,
    table_bytes: int,
    native: bool,
    kept_documents: int = 0,
) -> Counts:
    """Write the sum of the parts to `folder`. `recorded` goes into its manifest."""
    total = PartialCounts(folder)
    sample_files: dict[str, list[Path]] = defaultdict(list)
    for part in parts:
        total.tally += part.tally
        total.long_pretokens += part.long_pretokens
        for group, size in part.groups.items():
            total.grow(group, size)
            sample_files[group] += [part.folder / name for name in part.sample_files[group]]
    groups = sorted(total.groups)
    samples = {group: f"samples/{index:05}.parquet" for index, group in enumerate(groups)}
    word_files = [part.folder / name for part in parts for name in part.word_files]
    spilled = sum(file.stat().st_size for file in word_files)
    sums = min(math.ceil(spilled / _SPILLED_BYTES_A_SUM), BUCKETS)
    edges = np.linspace(0, BUCKETS, sums + 1).astype(int).tolist()

    (folder / "table").mkdir(parents=True)
    (folder / "samples").mkdir()
    by_bucket = [(range(at, end), folder / f"table/{at:03}.parquet") for at, end in pairwise(edges)]
    summing = partial(_sum_words, word_files, table_bytes, native, kept_documents)
    sizes = run_all(executor, summing, by_bucket)
    by_group = [(sample_files[g], g, total.groups[g].bytes, folder / samples[g]) for g in groups]
    run_all(executor, partial(_sum_samples, sampling), by_group)
    contents = {
        **recorded,
        "kept_documents": kept_documents,
        "sampling": asdict(sampling),
        "read": asdict(total.tally),
        "max_pretoken_bytes": MAX_PRETOKEN_BYTES,
        "long_pretokens": total.long_pretokens,
        "rows": sum(rows for rows, _ in sizes),
        "pretoken_bytes": sum(size for _, size in sizes),
        "groups": {group: asdict(total.groups[group]) for group in groups},
        "samples": samples,
    }
    return Counts(folder, write_manifest(folder, "counts", contents))


def as_part(counts: Counts, folder: Path, documents: bool = False) -> PartialCounts:
    """Spill a counts folder, so that it can be added to others."""
    folder.mkdir()
    groups = counts.groups
    part = PartialCounts(
        folder, ReadTally(**counts.manifest["read"]), groups, counts.manifest["long_pretokens"]
    )
    for index, table in enumerate(counts.tables(documents=documents)):
        part.word_files.append(f"words-{index}.arrow")
        spill_words(folder / part.word_files[-1], [table])
    for index, group in enumerate(groups):
        names = part.sample_files[group] = []
        for piece in counts.sample_pieces(group):
            names.append(f"samples-{index}-{len(names)}.arrow")
            spill_samples(folder / names[-1], {group: piece})
    return part


def _sum_words(
    files: list[Path], limit: int, native: bool, kept_documents: int, buckets: range, path: Path
) -> tuple[int, int]:
    table = sum_buckets(files, buckets, limit, native=native, kept_documents=kept_documents)
    _write_whole(path, [table])
    return len(table), int(lengths_of(table["pretoken"]).sum())


def _sum_samples(sampling: Sampling, files: list[Path], group: str, size: int, path: Path) -> None:
    readers = [partial(read_sample, file, group) for file in files]
    _write_whole(path, sum_samples(readers, sampling, size))


def _write_whole(path: Path, pieces: Iterable[pa.Table]) -> None:
    """Write a file elsewhere and rename it, since a worker may die midway or run twice."""
    draft = path.parents[2] / secrets.token_hex(8)
    write_parquet(draft, pieces)
    draft.replace(path)
