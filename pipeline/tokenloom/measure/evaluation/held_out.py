"""The text that counts folders keep for measuring."""

from collections.abc import Iterator, Sequence

import numpy as np

from tokenloom.corpus.batches import Batch, lengths_of
from tokenloom.counts.folder import Counts, GroupSize
from tokenloom.counts.holdout import held_out_part
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling


def held_out_batches(
    folders: Sequence[Counts], share: float, trained_on: list[str]
) -> Iterator[Batch]:
    """Each distinct document once. A group that holds nothing out is added to `trained_on`."""
    sampling = Sampling(min(share, *(each.sampling.holdout for each in folders)), HELD_OUT_BYTES)
    sizes = [counts.groups for counts in folders]
    for group in sorted(set().union(*sizes)):
        sampler, size = Sampler(sampling), GroupSize()
        for counts, groups in zip(folders, sizes, strict=True):
            if group in groups:
                sampler.add(counts.sample(group))
                size += groups[group]
        sample = sampler.table()
        if not len(held := held_out_part(sample, size, sampling.boundary, share)):
            trained_on.append(group)
            filled = np.cumsum(lengths_of(sample["text"]))
            held = sample.slice(0, np.searchsorted(filled, HELD_OUT_BYTES) + 1)
        if len(held):
            yield Batch(group, held["text"].combine_chunks())
