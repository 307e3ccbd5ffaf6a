"""What adapting takes from a corpus: its words, its running text, and text to measure on."""

import re
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
import pyarrow.compute as pc

from tokenloom.config.adapting import AdaptConfig
from tokenloom.corpus.batches import Batch
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, held_out_part
from tokenloom.counts.samples import Sampling
from tokenloom.counts.words import Words, WordSource, as_model_sees, open_words, words_of_lines
from tokenloom.errors import TransientError
from tokenloom.folder.manifest import AdaptedGroup, ReadingRecord, group_record, reading_record
from tokenloom.folder.verify import Verified
from tokenloom.tokenizer.layout import AS_COUNTED

Texts = dict[str, list[str]]
"""Documents, by group."""

_PEEKED_SHARDS, _PEEKED_DOCUMENTS = 24, 200
_ONE_IN, _SPARED_ONE_IN = 20, 8
_ENOUGH_HELD_OUT = 60_000
_SAMPLED_DOCUMENTS = 2_000
_SHORTEST_PART = 200


@dataclass(frozen=True)
class CountedCorpus:
    """A corpus's counts, with its held-out text and each group's weight in the mix."""

    counts: Counts
    holdout: Holdout
    factors: Mapping[str, float]
    shares: dict[str, float]
    held_out_share: float
    resumed_shards: int

    @property
    def test_texts(self) -> Texts:
        """Each group's held-out text, or some of its training text if it has none."""
        return {name: group.texts for name, group in self.holdout.groups.items()}

    @property
    def is_held_out(self) -> bool:
        """Whether all of `test_texts` is text that nothing learns from."""
        return all(g.held_out_documents for n, g in self.holdout.groups.items() if self.shares[n])

    def words(
        self,
        added: Collection[str],
        threads: int,
        without: Texts | None = None,
        min_documents: int = 0,
    ) -> Words:
        """The mixed pre-tokens, with the `added` tokens cut out.

        The held-out documents are left out, and so are the parts of the corpus in `without`.
        """
        source = WordSource(self.counts, self.holdout, self.factors, threads)
        words, _ = source.load(1, grouped=bool(without), min_documents=min_documents)
        if without:
            words = self._less(words, without)
        return as_model_sees(words, AS_COUNTED, sorted(set(added) - set(self.counts.cut)))

    def _less(self, words: Words, texts: Texts) -> Words:
        real = words.counts if words.real_counts is None else words.real_counts
        left, counting = real.copy(), self.counts.counting(native=False)
        for number, group in enumerate(self.counts.groups):
            if texts.get(group):
                theirs = words_of_lines(texts[group], counting)
                places = pc.index_in(words.texts, theirs.texts).fill_null(-1).to_numpy()
                rows = np.flatnonzero((places >= 0) & (words.groups == number))
                left[rows] -= theirs.counts[places[rows]]
        rows = np.flatnonzero(left > 0)
        counts = np.ceil(words.counts[rows] * (left[rows] / real[rows]) - 1e-6).astype(np.int64)
        return Words(words.texts.take(rows), counts)

    def samples(self) -> Texts:
        """Some documents from all through each group."""
        return {
            name: self.counts.sample(name)["text"][:_SAMPLED_DOCUMENTS].to_pylist()
            for name in self.counts.groups
        }

    def unseen_beside(self, spared: Texts) -> Texts:
        """Each group's held-out text, with what was `spared` of it."""
        held = {
            n: group.texts for n, group in self.holdout.groups.items() if group.held_out_documents
        }
        return {
            n: [*held.get(n, ()), *spared.get(n, ())]
            for n in self.counts.groups
            if n in held | spared
        }

    def spared(self) -> Texts:
        """For each group with little held-out text, some training text for a trial to leave out."""
        found = {}
        for name, group in self.holdout.groups.items():
            held = (
                sum(len(text.encode()) for text in group.texts) if group.held_out_documents else 0
            )
            wanted = _ENOUGH_HELD_OUT * self.shares[name] - held
            if wanted <= 0:
                continue
            sample = self.counts.sample(name)
            copies = sample["copies"].to_numpy()
            once = (np.cumsum(copies) > group.held_out_documents) & (copies == 1)
            texts = sample["text"].filter(once).to_pylist()
            texts = texts if len(texts) >= _SPARED_ONE_IN else _in_parts(texts)
            most = min(wanted, self.counts.groups[name].bytes / _SPARED_ONE_IN)
            sizes = np.cumsum([len(text.encode()) for text in texts[:-1]])
            if taken := texts[:-1][: np.searchsorted(sizes, most) + 1]:
                found[name] = taken
        return found

    def for_tuning(self) -> tuple[Texts, Texts]:
        """Text to train on and text to measure on. A group with none held out gives up a little."""
        share, training, held_out = self.held_out_share, {}, {}
        boundary = Sampling(min(share, self.counts.sampling.holdout), 0).boundary
        for name, size in self.counts.groups.items():
            if not self.shares[name]:
                continue
            sample = self.counts.sample(name)
            texts = sample["text"].to_pylist()
            held = len(held_out_part(sample, size, boundary, share))
            if not held and share:
                texts = texts if len(texts) > 1 else _in_parts(texts)
                held = min(max(1, len(texts) // _ONE_IN), len(texts) - 1)
            training[name], held_out[name] = texts[held:], texts[:held]
        return training, held_out

    def groups(self, verified: Verified) -> dict[str, AdaptedGroup]:
        """Each group's entry in the manifest, with its tokens before and after."""
        return {
            name: {
                **group_record(self.counts, self.holdout, name, self.shares[name]),
                "before": verified.base_figures[name],
                "after": verified.figures[name],
            }
            for name in self.counts.groups
        }

    def reading(self) -> ReadingRecord:
        """How it was read, for the manifest, which for a model omits the table's rows."""
        record = reading_record(self.counts, self.resumed_shards)
        del record["rows"]
        return record


def open_corpus(counts: Counts, config: AdaptConfig, resumed_shards: int) -> CountedCorpus:
    native = not config.counts and counts.manifest["counter"] == "native"
    source = open_words(counts, config.corpus.holdout, config.mix, native=native, threads=1)
    holdout, factors = source.holdout, source.factors
    sizes = holdout.training_bytes(counts)
    mixed = {name: size * factors.get(name, 0) for name, size in sizes.items()}
    shares = {name: size / max(sum(mixed.values()), 1) for name, size in mixed.items()}
    return CountedCorpus(counts, holdout, factors, shares, config.corpus.holdout, resumed_shards)


def first_documents(shards: Sequence[Shard]) -> Texts:
    """The first documents of each group. Data held in Python is left out: it may not be reread."""
    firsts = {(shard.source, shard.groups): shard for shard in reversed(shards) if shard.portable}
    texts: Texts = {}
    for shard in islice(firsts.values(), _PEEKED_SHARDS):
        batches = cast(Generator[Batch, None, None], shard.batches(ReadTally()))
        with suppress(TransientError), closing(batches):  # counting retries, and reports what stays
            for batch in islice(batches, 1):
                texts.setdefault(batch.group, batch.texts[:_PEEKED_DOCUMENTS].to_pylist())
    return texts


def _in_parts(documents: Sequence[str]) -> list[str]:
    """The documents in runs of whole lines, last first, so that a lone one can spare its end."""
    parts = []
    for text in documents:
        length = max(len(text) // _ONE_IN, _SHORTEST_PART)
        ends = re.compile(rf"(?s).{{{length}}}(?:[^\n]{{0,{length}}}(?=\n)|\S*)|.+")
        parts += ends.findall(text)
    return parts[::-1]
