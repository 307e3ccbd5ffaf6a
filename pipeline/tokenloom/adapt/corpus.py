"""What adapting takes from a corpus: its words, its running text, and text to measure on."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenloom.config.commands import AdaptConfig
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.counts.folder import Counts
from tokenloom.counts.holdout import Holdout, held_out_part, hold_out
from tokenloom.counts.mix import mix_factors
from tokenloom.counts.samples import Sampling
from tokenloom.counts.words import Words, WordSource, as_model_sees
from tokenloom.errors import TransientError
from tokenloom.tokenizer.layout import Layout

Texts = dict[str, list[str]]
"""Documents, by group."""
Figures = dict[str, dict[str, int]]

_PEEKED_SHARDS, _PEEKED_DOCUMENTS = 24, 200
_ONE_IN = 20


@dataclass(frozen=True)
class Corpus:
    counts: Counts
    holdout: Holdout
    factors: dict[str, float]
    shares: dict[str, float]
    held_out_share: float
    resumed_shards: int

    @property
    def measured(self) -> Texts:
        return {name: group.texts for name, group in self.holdout.groups.items()}

    def words(self, added: Collection[str], threads: int) -> Words:
        """Without the held-out ones, mixed, and with the `added` tokens cut out."""
        words, _ = WordSource(self.counts, self.holdout, self.factors, threads).load(1)
        as_counted = Layout((), (), on_bytes=False, byte_fallback=False)
        return as_model_sees(words, as_counted, sorted(set(added) - set(self.counts.cut)))

    def for_tuning(self) -> tuple[Texts, Texts]:
        """Text to train on, and other text. A group too small to hold any out gives up a little."""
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
            training[name], held_out[name] = texts[held:], texts[:held] or self.measured[name]
        return training, held_out

    def described(self, before: Figures, after: Figures) -> dict[str, Any]:
        """For the manifest, with the tokens that the measured text takes."""
        groups = {
            name: {
                "documents": size.documents,
                "bytes": size.bytes,
                "share": round(self.shares[name], 6),
                "held_out_documents": self.holdout.groups[name].held_out_documents,
                "before": before[name],
                "after": after[name],
            }
            for name, size in self.counts.groups.items()
        }
        keys = ("read", "shards", "first_shards", "counter", "max_pretoken_bytes", "long_pretokens")
        stored = {key: self.counts.manifest[key] for key in keys}
        return stored | {"resumed_shards": self.resumed_shards, "groups": groups}


def open_corpus(counts: Counts, config: AdaptConfig, resumed_shards: int) -> Corpus:
    native = not config.counts and counts.manifest["counter"] == "native"
    holdout = hold_out(counts, config.corpus.holdout, native=native)
    sizes = {
        name: size.counted_bytes - holdout.groups[name].held_out_counted_bytes
        for name, size in counts.groups.items()
    }
    factors = mix_factors(config.mix, sizes)
    mixed = {name: size * factors.get(name, 0) for name, size in sizes.items()}
    shares = {name: size / max(sum(mixed.values()), 1) for name, size in mixed.items()}
    return Corpus(counts, holdout, factors, shares, config.corpus.holdout, resumed_shards)


def peek(shards: Sequence[Shard]) -> Texts:
    """The first documents of each group. Data held in Python may not bear a second read."""
    firsts = {(shard.source, shard.groups): shard for shard in reversed(shards) if shard.portable}
    texts: Texts = {}
    for shard in islice(firsts.values(), _PEEKED_SHARDS):
        batches: Any = shard.batches(ReadTally())
        with suppress(TransientError), closing(batches):  # counting retries, and reports what stays
            for batch in islice(batches, 1):
                texts.setdefault(batch.group, batch.texts[:_PEEKED_DOCUMENTS].to_pylist())
    return texts
