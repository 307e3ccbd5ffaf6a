"""The keys of `encode`."""

from dataclasses import dataclass
from typing import Literal

from tokenloom.config.commands import CheckConfig
from tokenloom.config.schema import ByteSize, CorpusConfig, TrainConfig, Verbatim, key, same_key

DEFAULT_SHARD_TOKENS = 100_000_000


@dataclass(frozen=True)
class EncodeConfig:
    tokenizer: str = same_key(CheckConfig, "tokenizer")
    corpus: CorpusConfig = key(CorpusConfig, "")
    format: str = key("parquet", "the layout that the training code reads", table="shard formats")
    shard_size: int | str | None = key(
        None,
        "the most that a shard holds: a number of tokens, or a size of ids such as 500MB; "
        "without one, 100,000,000 tokens, and for nanogpt all in one file",
        low=1,
    )
    validation: float = key(
        0.0, "the share of documents that go into shards of their own", low=0, high=0.99
    )
    shuffle: int | None = key(
        None, "a seed by which to shuffle all documents; without one, they keep their order", low=0
    )
    sequence_length: int | None = key(
        None, "pack the documents into rows of so many tokens", low=1, high=10_000_000
    )
    eod: Verbatim | None = key(
        None, "the token that follows each document; without one, the tokenizer's own"
    )
    add_bos: bool = key(False, "put the tokenizer's first token, such as BOS, before each document")
    match_specials: bool = key(
        False, "let text that spells a special token become that token, as in ready-made chats"
    )
    engine: Literal["auto", "tokenizers", "native"] = key(
        "auto", "what encodes; auto takes tokenizers for under 4 MB of text, else native"
    )
    threads: int | None = same_key(TrainConfig, "threads")
    memory: ByteSize | None = key(
        None, "a bound on the run's memory, as 4GB; fewer threads are used to keep it", low=1
    )
    cluster: str | None = key(None, "encode with Dask: local, or a scheduler's address")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")
