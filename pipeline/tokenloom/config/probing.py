"""The keys of `probe`."""

from dataclasses import dataclass
from typing import Literal

from tokenloom.config.commands import EvaluateConfig
from tokenloom.config.schema import ByteSize, CorpusConfig, MixConfig, TrainConfig, key, same_key


@dataclass(frozen=True)
class ProbeConfig:
    tokenizers: tuple[str, ...] = same_key(EvaluateConfig, "tokenizers")
    baseline: str | None = key(None, "the one to show the others against; without one, the first")
    corpus: CorpusConfig = key(CorpusConfig, "")
    mix: MixConfig = key(MixConfig, "")
    budget: ByteSize = key(
        3_000_000,
        "each model gets the compute that the costliest takes to train on this much text",
        low=1000,
    )
    equal: Literal["compute", "text"] = key(
        "compute", "with text, each model reads the budget, whatever that costs"
    )
    test_path: tuple[str, ...] = key(
        (), "text to score on, read with the corpus keys; without it, documents are held out"
    )
    test_bytes: ByteSize = key(
        300_000, "the most text to score on, shared equally by the groups", low=1
    )
    seeds: int = key(3, "models for each tokenizer; an interval needs two", low=1, high=1000)
    hidden_size: int = key(64, "the model's width, an even number", low=2)
    layers: int = key(2, "the model's depth", low=1)
    sequence_length: int = key(128, "the tokens that the model sees at once", low=8)
    batch_tokens: int = key(512, "tokens in a step, a multiple of sequence_length", low=8)
    learning_rate: float | None = key(
        None, "AdamW's highest rate; without one, 0.64 / hidden_size", low=1e-9
    )
    threads: int | None = same_key(TrainConfig, "threads")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")
