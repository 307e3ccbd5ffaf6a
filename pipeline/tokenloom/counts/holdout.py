"""Choose the documents that training leaves out, and the text that figures are measured on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts
from tokenloom.counts.samples import Sampling
from tokenloom.counts.table import cut_long, lengths_of, make_table, sum_rows

_LEAST_GROUP_BYTES = 1_000_000
_LARGEST_SHARE_OF_BYTES = 0.05
_MEASURED_BYTES = 1_000_000
_LEAST_MEASURED_BYTES_A_GROUP = 2_000


@dataclass(frozen=True)
class GroupSample:
    texts: list[str]
    held_out_documents: int
    """With none held out, `texts` are training text."""
    held_out_counted_bytes: int


@dataclass(frozen=True)
class Holdout:
    groups: dict[str, GroupSample]
    table: pa.Table

    def subtract_from(self, table: pa.Table) -> np.ndarray:
        """The counts of `table` without the held-out documents."""
        counts = table["count"].to_numpy()
        if not len(self.table):
            return counts
        # Few rows are affected, and finding them first is much cheaper than joining all.
        rows = np.flatnonzero(pc.is_in(table["pretoken"], self.table["pretoken"]))
        found = _joinable(table.take(rows)).set_column(2, "row", [rows])
        joined = found.join(_joinable(self.table), ["group", "pretoken"], join_type="inner")
        counts = counts.copy()
        counts[joined["row"].to_numpy()] -= joined["count"].to_numpy()
        return counts


def _joinable(table: pa.Table) -> pa.Table:
    return table.set_column(0, "group", table["group"].cast(pa.string()))


def hold_out(counts: Counts, share: float, *, native: bool) -> Holdout:
    boundary = Sampling(min(share, counts.sampling.holdout), 0).boundary
    counting = Counting(counts.pipeline, counts.cut, native)
    quota = max(_MEASURED_BYTES // len(counts.groups), _LEAST_MEASURED_BYTES_A_GROUP)
    groups, tables = {}, []
    for group, size in counts.groups.items():
        sample = counts.sample(group)
        copies = sample["copies"].to_numpy()
        allowed = np.cumsum(copies) <= share * size.documents
        held = sample.filter((sample["hash"].to_numpy() < boundary) & allowed)
        held_bytes = lengths_of(held["text"]) @ held["copies"].to_numpy()
        fair = (
            size.bytes >= _LEAST_GROUP_BYTES and held_bytes <= _LARGEST_SHARE_OF_BYTES * size.bytes
        )
        if not (fair and len(held)):
            groups[group] = GroupSample(_first_bytes(sample, quota), 0, 0)
            continue
        tables.append(_count(group, held, counting))
        counted_bytes = lengths_of(tables[-1]["pretoken"]) @ tables[-1]["count"].to_numpy()
        groups[group] = GroupSample(
            _first_bytes(held, quota), int(copies[: len(held)].sum()), int(counted_bytes)
        )
    return Holdout(groups, sum_rows(tables))


def _count(group: str, documents: pa.Table, counting: Counting) -> pa.Table:
    tables, counter = [], counting.counter()
    copies = documents["copies"].to_numpy()
    for times in np.unique(copies):
        counter.add(documents["text"].filter(copies == times).combine_chunks())
        words, counts, _ = cut_long(*counter.drain())
        tables.append(make_table(group, words, counts * times))
    return sum_rows(tables)


def _first_bytes(documents: pa.Table, quota: int) -> list[str]:
    """No document takes over a quarter of the quota, so that a figure rests on several."""
    texts, longest = [], quota // 4
    for text in documents["text"]:
        texts.append(text.as_py().encode()[: min(quota, longest)].decode(errors="ignore"))
        quota -= len(texts[-1].encode())
        if quota < 4:
            break
    return texts
