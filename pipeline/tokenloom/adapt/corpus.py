"""What adapting takes from a corpus: its words, its running text, and text to measure on."""

from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import cast

from tokenloom.config.adapting import AdaptConfig
from tokenloom.corpus.batches import Batch
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, held_out_part
from tokenloom.counts.samples import Sampling
from tokenloom.counts.words import Words, WordSource, as_model_sees, open_words
from tokenloom.errors import TransientError
from tokenloom.folder.manifest import AdaptedGroup, ReadingRecord, group_record, reading_record
from tokenloom.folder.verify import Verified
from tokenloom.tokenizer.layout import Layout

Texts = dict[str, list[str]]
"""Documents, by group."""

_PEEKED_SHARDS, _PEEKED_DOCUMENTS = 24, 200
_ONE_IN = 20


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

    def words(self, added: Collection[str], threads: int) -> Words:
        """The mixed pre-tokens, without the held-out ones and with the `added` tokens cut out."""
        words, _ = WordSource(self.counts, self.holdout, self.factors, threads).load(1)
        as_counted = Layout((), (), on_bytes=False, byte_fallback=False)
        return as_model_sees(words, as_counted, sorted(set(added) - set(self.counts.cut)))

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
            if not held and share and len(texts) > 1:
                held = max(1, len(texts) // _ONE_IN)
            training[name], held_out[name] = texts[held:], texts[:held] or self.test_texts[name]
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
