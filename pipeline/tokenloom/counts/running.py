"""Running text for the methods that need it: the groups' samples, in the shares of the mix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.counter import Counting
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, count_documents
from tokenloom.counts.words import Words
from tokenloom.tokenizer.pipeline import TextPipeline

_RESOLUTION = 16  # of a weight, which is a whole number


@dataclass(frozen=True)
class RunningText:
    """At most `most_bytes` of whole documents, none of them held out."""

    counts: Counts
    holdout: Holdout
    shares: Mapping[str, float]
    most_bytes: int

    @property
    def pipeline(self) -> TextPipeline:
        return self.counts.pipeline

    def groups(self) -> Iterator[tuple[pa.Table, int]]:
        """Each group's documents, and a weight that makes up for a sample short of its share."""
        for group, share in sorted(self.shares.items()):
            quota, sample = int(share * self.most_bytes), self.counts.sample(group)
            held = self.holdout.groups[group].held_out_documents
            sample = sample.filter(np.cumsum(sample["copies"].to_numpy()) > held)
            documents = _first_bytes(sample, quota)
            if size := lengths_of(documents["text"]) @ documents["copies"].to_numpy():
                yield documents, max(round(_RESOLUTION * quota / size), 1)

    def count(self, counting: Counting) -> Words:
        """Count this text anew, by another split."""
        tables = [(count_documents("", each, counting), weight) for each, weight in self.groups()]
        texts = pa.chunked_array(
            [t["pretoken"].combine_chunks() for t, _ in tables], "large_binary"
        )
        real = np.concatenate([np.empty(0, np.int64), *(t["count"] for t, _ in tables)])
        weights = np.repeat([weight for _, weight in tables], [len(t) for t, _ in tables])
        return Words(texts.combine_chunks(), real * weights.astype(np.int64), real)


def _first_bytes(documents: pa.Table, quota: int) -> pa.Table:
    ends = np.cumsum(lengths_of(documents["text"]))
    whole = int(np.searchsorted(ends, quota, side="right"))
    if whole == len(documents):
        return documents
    (last,) = documents.slice(whole, 1).to_pylist()
    last["text"] = last["text"].encode()[: quota - ends[whole]].decode(errors="ignore")
    rest = pa.Table.from_pylist([last], documents.schema)
    return pa.concat_tables([documents.slice(0, whole), rest])
