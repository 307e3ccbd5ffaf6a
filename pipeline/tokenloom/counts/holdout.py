"""Choose the documents that training leaves out, and the text that figures are measured on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.batches import Batch, lengths_of
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts, GroupSize
from tokenloom.counts.samples import Sampling
from tokenloom.counts.table import DOCUMENTS, SCHEMA, sum_rows

_LEAST_GROUP_BYTES = 1_000_000
_LARGEST_SHARE_OF_BYTES = 0.05
_BYTES_AT_ONCE = 2_000_000
_MEASURED_BYTES = 1_000_000
_LEAST_MEASURED_BYTES_A_GROUP = 2_000


@dataclass(frozen=True)
class GroupSample:
    """The text on which a group's figures are measured."""

    texts: list[str]
    held_out_documents: int
    """With none held out, `texts` are training text."""
    held_out_counted_bytes: int
    last_held_out_hash: int = 0


@dataclass(frozen=True)
class Holdout:
    """The held-out text of every group, and the counts of its words."""

    groups: dict[str, GroupSample]
    words: pa.Array
    """The distinct held-out words."""
    keys: np.ndarray
    """For each held-out row, its group's place in `groups` and its word's in `words`; sorted."""
    counts: np.ndarray

    def training_bytes(self, counts: Counts) -> dict[str, int]:
        """The counted bytes of each group, less those held out."""
        held = {name: group.held_out_counted_bytes for name, group in self.groups.items()}
        return {name: size.counted_bytes - held[name] for name, size in counts.groups.items()}

    def subtract_from(self, table: pa.Table) -> np.ndarray:
        """The counts of `table` without the held-out documents."""
        counts = table["count"].to_numpy().copy()
        rows, keys = _keys(table, list(self.groups), self.words)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        held = self.keys[at] == keys
        counts[rows[held]] -= self.counts[at[held]]
        return counts

    def training_documents(self, table: pa.Table, most: int) -> pa.Array:
        """Up to `most` of each row's documents, none of them held out."""
        groups, lists = (table[name].combine_chunks() for name in ("group", DOCUMENTS.name))
        lists, names = pc.list_slice(lists, 0, most), groups.dictionary.to_pylist()
        last = np.array([self.groups[name].last_held_out_hash for name in names], np.uint64)
        hashes, offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
        seen = hashes > np.repeat(last[groups.indices.to_numpy()], np.diff(offsets))
        return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(seen))[offsets], hashes[seen])


def held_out_part(sample: pa.Table, size: GroupSize, boundary: np.uint64, share: float) -> pa.Table:
    """The documents of a group's sample that training leaves out. A small group can spare none."""
    allowed = np.cumsum(sample["copies"].to_numpy()) <= share * size.documents
    held = sample.filter((sample["hash"].to_numpy() < boundary) & allowed)
    held_bytes = lengths_of(held["text"]) @ held["copies"].to_numpy()
    fair = size.bytes >= _LEAST_GROUP_BYTES and held_bytes <= _LARGEST_SHARE_OF_BYTES * size.bytes
    return held if fair else held.slice(0, 0)


def hold_out(counts: Counts, share: float, *, native: bool) -> Holdout:
    """Choose at most `share` of each group's documents, and count their words."""
    boundary = Sampling(min(share, counts.sampling.holdout), 0).boundary
    counting = counts.counting(native=native)
    quota = max(_MEASURED_BYTES // len(counts.groups), _LEAST_MEASURED_BYTES_A_GROUP)
    groups, tables = {}, []
    for group, size in counts.groups.items():
        sample = counts.sample(group)
        held = held_out_part(sample, size, boundary, share)
        if not len(held):
            groups[group] = GroupSample(first_bytes(sample, quota), 0, 0)
            continue
        tables.append(count_documents(group, held, counting))
        counted_bytes = lengths_of(tables[-1]["pretoken"]) @ tables[-1]["count"].to_numpy()
        groups[group] = GroupSample(
            first_bytes(held, quota),
            int(held["copies"].to_numpy().sum()),
            int(counted_bytes),
            held["hash"][-1].as_py(),
        )
    table = pa.concat_tables([SCHEMA.empty_table(), *tables])
    words = pc.unique(table["pretoken"])
    _, keys = _keys(table, list(groups), words)
    order = np.argsort(keys)
    return Holdout(groups, words, keys[order], table["count"].to_numpy()[order])


def count_documents(group: str, documents: pa.Table, counting: Counting) -> pa.Table:
    """The table of a sample's documents, each counted as often as it has copies."""
    tables, counter = [], counting.batch_counter()
    copies = documents["copies"].to_numpy()
    for times in np.unique(copies):
        texts = documents["text"].filter(copies == times).combine_chunks()
        batches = np.cumsum(lengths_of(texts)) // _BYTES_AT_ONCE
        for batch in np.unique(batches):
            counter.add(Batch(group, texts.filter(batches == batch)))
        table, _ = counter.drain(group)
        tables.append(table.set_column(2, "count", [table["count"].to_numpy() * times]))
    return sum_rows(tables, native=counting.native, kept_documents=counting.kept_documents)


def _keys(table: pa.Table, groups: list[str], words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose word is among `words`, and a number for the group and word of each."""
    places = pc.index_in(table["pretoken"], words).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    named = pc.index_in(table["group"].take(rows).cast(pa.string()), pa.array(groups))
    return rows, named.to_numpy().astype(np.int64) * len(words) + places[rows]


def first_bytes(documents: pa.Table, quota: int, several: int = 4) -> list[str]:
    """The first `quota` bytes. Each document gives only so much that `several` count."""
    texts, longest = [], quota // several
    for text in documents["text"]:
        texts.append(text.as_py().encode()[: min(quota, longest)].decode(errors="ignore"))
        quota -= len(texts[-1].encode())
        if quota < 4:
            break
    return texts
