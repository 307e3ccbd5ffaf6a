"""The text that `evaluate` measures on: a corpus, held-out text, or translations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from tokenloom.corpus.batches import Batch, lengths_of, text_array
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.parallel import Parallel
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts, GroupSize
from tokenloom.counts.holdout import held_out_part
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.records import TextRecord, TextSource
from tokenloom.measure.evaluation.stats import CorpusStats
from tokenloom.runtime.progress import Report


class TextReader:
    """Reads the held-out text of `counts` if there are any, else `shards`, else `parallel`."""

    def __init__(
        self, counts: Sequence[Counts], shards: Sequence[Shard], parallel: Parallel | None
    ) -> None:
        self._counts, self._shards, self._parallel = counts, shards, parallel
        self._tally = ReadTally()
        self._training_groups: list[str] = []

    def batches(self, holdout: float, report: Report) -> Iterator[Batch]:
        """All the text, once. `holdout` is the share of the counts' documents to take."""
        if self._counts:
            yield from self._held_out(holdout)
        elif self._parallel and not self._shards:
            yield from parallel_batches(self._parallel)
        for shard in self._shards:
            for batch in shard.batches(self._tally):
                yield batch
                report(self._tally.stored_bytes)

    def record(self, stats: CorpusStats) -> TextRecord:
        """Say where the text of `stats` came from, and what was skipped. Refuse an empty one."""
        tally = self._tally + ReadTally()  # adding puts the examples in order
        if not stats.text:
            raise UserError(
                f"The corpus holds no text: {tally.empty:,} documents are empty, "
                f"{tally.filtered:,} fail corpus.where and {tally.broken:,} are broken. "
                "Check the corpus keys."
            )
        source: TextSource = "parallel" if self._parallel and not self._shards else "corpus"
        return {
            "source": "counts" if self._counts else source,
            "read": asdict(tally),
            "training_groups": self._training_groups,
        }

    def _held_out(self, share: float) -> Iterator[Batch]:
        """Each distinct held-out document once. A group that has none gives training text."""
        folders = self._counts
        sampling = Sampling(
            min(share, *(each.sampling.holdout for each in folders)), HELD_OUT_BYTES
        )
        sizes = [counts.groups for counts in folders]
        for group in sorted(set().union(*sizes)):
            sampler, size = Sampler(sampling), GroupSize()
            for counts, groups in zip(folders, sizes, strict=True):
                if group in groups:
                    sampler.add(counts.sample(group))
                    size += groups[group]
            sample = sampler.table()
            if not len(held := held_out_part(sample, size, sampling.boundary, share)):
                self._training_groups.append(group)
                filled = np.cumsum(lengths_of(sample["text"]))
                held = sample.slice(0, np.searchsorted(filled, HELD_OUT_BYTES) + 1)
            if len(held):
                yield Batch(group, held["text"].combine_chunks())


def parallel_batches(parallel: Parallel) -> Iterator[Batch]:
    """A batch for each language, in which each line is a document."""
    for language, lines in parallel.lines.items():
        yield Batch(language, text_array([line.encode() for line in lines]))
