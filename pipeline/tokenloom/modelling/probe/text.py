"""The probe's text. One reading holds documents out and sizes the groups, and a second draws."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tokenloom.config.probing import ProbeConfig
from tokenloom.corpus.batches import Batch, check_group_count, lengths_of, text_array
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import SourceReader
from tokenloom.counts.mix import mix_shares, scale
from tokenloom.counts.samples import HELD_OUT_BYTES, Sampler, Sampling, hashes_of
from tokenloom.errors import UserError, listed
from tokenloom.measure.evaluation.stats import hash_of
from tokenloom.modelling.passages import running_passages, up_to

_BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class HeldOut:
    """The documents that no model trains on: those of low hash, or those of the test text."""

    boundary: np.uint64
    hashes: np.ndarray

    def among(self, texts: pa.Array) -> np.ndarray:
        hashes = hashes_of(texts)
        return (hashes < self.boundary) | np.isin(hashes, self.hashes)


@dataclass(frozen=True)
class Survey:
    sizes: dict[str, int]
    """The bytes of each group that are there to train on."""
    shares: dict[str, float]
    """Each group's share of the training text."""
    test: dict[str, list[str]]
    """Passages of the held-out documents, for the groups that have any."""
    held_out: HeldOut
    tally: ReadTally

    @property
    def test_bytes(self) -> dict[str, int]:
        return {group: len("".join(texts).encode()) for group, texts in self.test.items()}

    def mean(self, by_group: Mapping[str, float]) -> float:
        """A figure of the test text, with each group in its share of the training text."""
        weights = [self.shares.get(group, 0) for group in by_group]
        return float(np.average(list(by_group.values()), weights=weights))


def survey_corpus(
    shards: Sequence[Shard], test_shards: Sequence[Shard], config: ProbeConfig
) -> Survey:
    """Without `test_shards`, documents are held out by the hash that `train` holds them out by."""
    sampling, tally = Sampling(0, max(config.test_bytes, HELD_OUT_BYTES)), ReadTally()
    samplers: dict[str, Sampler] = defaultdict(lambda: Sampler(sampling))
    for batch in _batches(test_shards, tally):
        samplers[batch.group].add_texts(batch.texts)
        check_group_count(len(samplers))
    hashes = [each.table()["hash"].to_numpy() for each in samplers.values()]
    boundary = Sampling(0 if test_shards else config.corpus.holdout, 0).boundary
    held_out = HeldOut(boundary, np.concatenate([np.empty(0, np.uint64), *hashes]))
    sizes: Counter[str] = Counter()
    corpus = SourceReader(shards)
    for batch in corpus.batches(tally):
        held = held_out.among(batch.texts)
        sizes[batch.group] += int(lengths_of(batch.texts)[~held].sum())
        check_group_count(len(sizes))
        if held.any() and not test_shards:
            samplers[batch.group].add_texts(batch.texts.filter(held))
    if not (trainable := dict(sorted((+sizes).items()))):
        raise UserError("The corpus holds no text to train on but the test text. Check its keys.")
    shares, test = mix_shares(config.mix, trainable, corpus.sources), {}
    if not any(map(shares.get, samplers)):
        raise UserError(
            f"test_path has no text of the corpus's groups, which are {listed(list(trainable))}."
            if test_shards
            else f"corpus.holdout={config.corpus.holdout} holds no document out to score the "
            "models on. Raise it, or set test_path."
        )
    for group, sampler in sorted(samplers.items()):
        passages = sorted(_passages(sampler.table()["text"].to_pylist(), config), key=hash_of)
        test[group] = list(up_to(passages, config.test_bytes / len(samplers)))
    return Survey(trainable, shares, test, held_out, tally + ReadTally())


def draw_passages(
    shards: Sequence[Shard], config: ProbeConfig, survey: Survey, size: float
) -> list[str]:
    """About `size` bytes that aren't held out, whatever the order of the files. A group that is
    short of its share has its passages several times."""
    drawn = []
    for batch in _batches(shards, ReadTally()):
        if share := survey.shares.get(batch.group):
            documents = batch.texts.filter(~survey.held_out.among(batch.texts)).to_pylist()
            passages = list(_passages(documents, config))
            rates = np.full(len(passages), share * size / survey.sizes[batch.group])
            array = text_array([each.encode() for each in passages])
            copies = scale(array, np.ones(len(passages)), rates)
            drawn += [passages[at] for at in np.repeat(np.arange(len(passages)), copies)]
    if not drawn:
        raise UserError("budget is too small to draw any text with. Raise it.")
    return sorted(drawn, key=hash_of)


def _passages(documents: Sequence[str], config: ProbeConfig) -> Iterator[str]:
    size = _BYTES_A_TOKEN * config.sequence_length
    return (passage for text in documents for passage in running_passages(text, size))


def _batches(shards: Sequence[Shard], tally: ReadTally) -> Iterator[Batch]:
    return (batch for shard in shards for batch in shard.batches(tally))
