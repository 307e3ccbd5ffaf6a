"""Add parts up to a counts folder, a share of the words at a time."""

import math
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import lengths_of
from tokenloom.corpus.faults import ReadTally
from tokenloom.counts.folder import Counts, write_parquet
from tokenloom.counts.parts import (
    BUCKETS,
    Part,
    read_sample,
    spill_samples,
    spill_words,
    sum_buckets,
)
from tokenloom.counts.samples import Sampler, Sampling
from tokenloom.counts.table import MAX_PRETOKEN_BYTES
from tokenloom.counts.workers import run_all
from tokenloom.runtime.manifest import write_manifest

# Small sums stay in the processor's cache, and are the faster for it.
_SPILLED_BYTES_A_SUM = 8_000_000


def reduce_parts(
    parts: Sequence[Part],
    folder: Path,
    *,
    sampling: Sampling,
    described: Mapping[str, object],
    executor: Executor,
    table_bytes: int,
    native: bool,
) -> Counts:
    """Write the sum of the parts to `folder`. `described` goes into its manifest."""
    total = Part(folder)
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
    sizes = run_all(executor, partial(_sum_words, word_files, table_bytes, native), by_bucket)
    by_group = [(sample_files[group], group, sampling, folder / samples[group]) for group in groups]
    run_all(executor, _sum_samples, by_group)
    contents = {
        **described,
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


def as_part(counts: Counts, folder: Path) -> Part:
    """Spill a counts folder, so that it can be added to others."""
    folder.mkdir()
    groups = counts.groups
    part = Part(
        folder, ReadTally(**counts.manifest["read"]), groups, counts.manifest["long_pretokens"]
    )
    for index, table in enumerate(counts.tables()):
        part.word_files.append(f"words-{index}.arrow")
        spill_words(folder / part.word_files[-1], [table])
    for index, group in enumerate(groups):
        part.sample_files[group] = [f"samples-{index}.arrow"]
        spill_samples(folder / part.sample_files[group][0], {group: counts.sample(group)})
    return part


def _sum_words(
    files: list[Path], limit: int, native: bool, buckets: range, path: Path
) -> tuple[int, int]:
    table = sum_buckets(files, buckets, limit, native=native)
    _write_whole(path, table)
    return len(table), int(lengths_of(table["pretoken"]).sum())


def _sum_samples(files: list[Path], group: str, sampling: Sampling, path: Path) -> None:
    sampler = Sampler(sampling)
    for file in files:
        sampler.add(read_sample(file, group))
    _write_whole(path, sampler.table())


def _write_whole(path: Path, table: pa.Table) -> None:
    """Write a file elsewhere and rename it, since a worker may die midway or run twice."""
    draft = path.parents[2] / secrets.token_hex(8)
    write_parquet(draft, table)
    draft.replace(path)
