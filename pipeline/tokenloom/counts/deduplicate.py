"""`corpus.dedup` across a corpus: read it once, to find the duplicates that each shard leaves out.

Workers write the hashes of documents or lines to disk, sorted, and those are then compared a range
at a time. So memory doesn't grow with the corpus, beyond a bit for each unit of the open shard.
"""

import math
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest

from tokenloom.corpus.duplicates import RECORD, Duplicates, UnitHasher
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.workers import (
    cluster_executor,
    local_executor,
    plan_shard_workers,
    run_all,
)
from tokenloom.errors import with_retries
from tokenloom.runtime.budget import Budget, total_size
from tokenloom.runtime.progress import Progress

_RANGES = 4096
_INDEX_BYTES = 8 * (_RANGES + 1)
_MOST_BYTES_AT_ONCE = 50_000_000
_SHARD_SHIFT = 40  # a record's number has its shard above these bits


@dataclass(frozen=True)
class _Hashed:
    """One shard's files: spills of records by range of hash, and the duplicates within each."""

    spills: list[Path]
    records: int
    duplicates: Duplicates


def deduplicated(
    shards: Sequence[Shard], scratch: Path, budget: Budget, cluster: str | None, progress: Progress
) -> list[Shard]:
    """The same shards, which now leave out duplicates for as long as `scratch` is there."""
    chosen = [index for index, shard in enumerate(shards) if shard.rules.dedup]
    if not chosen:
        return list(shards)
    chosen.sort(key=lambda index: shards[index].source)  # which settles a tie between sources
    read = [replace(shards[index], holds_gil=True) for index in chosen]
    workers = plan_shard_workers(read, len(read), budget, cluster, native=True)
    limit = max(min(workers.table_bytes, _MOST_BYTES_AT_ONCE) // RECORD.itemsize, 1)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    running = (
        cluster_executor(cluster, workers.count, scratch, progress)
        if cluster
        else local_executor(workers)
    )
    total = total_size(shard.size for shard in read)
    with progress.stage("Finding duplicates", total, "bytes" if total else "") as report:

        def on_tick() -> None:
            done = {int(file.stem) for file in folder.glob("*.done")}
            report(sum(read[number].size or 0 for number in done))

        with running as executor:
            calls = [(shard, number, folder, limit) for number, shard in enumerate(read)]
            try:
                hashed = run_all(executor, _hash_shard, calls, on_tick)
            except BaseException:
                folder.rename(folder.with_name(secrets.token_hex(8)))  # which stops the workers
                raise
        for unit in {shard.rules.dedup for shard in read}:
            alike = (n for n, shard in enumerate(read) if shard.rules.dedup == unit)
            _compare({number: hashed[number] for number in alike}, limit)
    finished = list(shards)
    for index, each in zip(chosen, hashed, strict=True):
        identity = shards[index].identity and f"{shards[index].identity}-{_digest(each.duplicates)}"
        finished[index] = replace(shards[index], duplicates=each.duplicates, identity=identity)
    return finished


def _hash_shard(shard: Shard, number: int, folder: Path, limit: int) -> _Hashed:
    attempt = partial(_attempt, shard, number, folder, limit)
    hashed = with_retries(attempt, repeatable=shard.portable)
    (folder / f"{number}.done").touch()
    return hashed


def _attempt(shard: Shard, number: int, folder: Path, limit: int) -> _Hashed:
    assert shard.rules.dedup
    own, hasher = Path(tempfile.mkdtemp(dir=folder)), UnitHasher(shard.rules.dedup)
    spills, total = list[Path](), 0
    (own / "duplicates").touch()
    with closing(shard.documents(ReadTally())) as stream:
        for records in _gathered(hasher.records(stream), limit):
            records, repeated = _firsts(records)
            _append(own / "duplicates", repeated)
            records["number"] += number << _SHARD_SHIFT
            ranges = (records["hash"] // np.uint64(2**64 // _RANGES)).astype(np.int64)
            spills.append(own / str(len(spills)))
            _append(spills[-1], ranges.searchsorted(np.arange(_RANGES + 1)), records)
            total += len(records)
    return _Hashed(spills, total, Duplicates(own / "duplicates", hasher.units))


def _compare(hashed: dict[int, _Hashed], limit: int) -> None:
    """Add to each shard's duplicates the units that another spill has too, and keeps."""
    spills = [spill for each in hashed.values() for spill in each.spills]
    steps = min(math.ceil(sum(each.records for each in hashed.values()) / limit), _RANGES)
    for start, stop in pairwise(np.linspace(0, _RANGES, steps + 1).astype(int).tolist()):
        records = np.concatenate([_read(spill, start, stop) for spill in spills])
        repeated = np.sort(_firsts(records)[1])
        owners, firsts = np.unique(repeated >> _SHARD_SHIFT, return_index=True)
        for owner, numbers in zip(owners.tolist(), np.split(repeated, firsts)[1:], strict=True):
            _append(hashed[owner].duplicates.file, numbers - (owner << _SHARD_SHIFT))
    for spill in spills:
        spill.unlink()


def _firsts(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The record that stays for each hash, in order of hash, and the numbers of the others."""
    records = records[np.lexsort((records["number"], records["rank"], records["hash"]))]
    first = np.ones(len(records), bool)
    first[1:] = records["hash"][1:] != records["hash"][:-1]
    return records[first], records["number"][~first]


def _gathered(stream: Iterable[np.ndarray], limit: int) -> Iterator[np.ndarray]:
    waiting, size = [], 0
    for records in stream:
        waiting.append(records)
        size += len(records) + 8  # an array weighs something, even if empty
        if size >= limit:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _append(path: Path, *arrays: np.ndarray) -> None:
    with path.open("ab") as file:
        for array in arrays:
            file.write(array.data)


def _read(spill: Path, start: int, stop: int) -> np.ndarray:
    first, last = np.fromfile(spill, "<i8", stop - start + 1, offset=8 * start)[[0, -1]].tolist()
    return np.fromfile(spill, RECORD, last - first, offset=_INDEX_BYTES + first * RECORD.itemsize)


def _digest(duplicates: Duplicates) -> str:
    """A shard's counts depend on the other shards only through this."""
    return xxh3_64_hexdigest(duplicates.bits().data)
