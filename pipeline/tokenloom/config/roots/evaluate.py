"""The keys of `evaluate`."""

from dataclasses import dataclass

from tokenloom.config.schema import (
    CorpusConfig,
    TrainConfig,
    key,
    same_key,
)


@dataclass(frozen=True)
class EvaluateConfig:
    tokenizers: tuple[str, ...] = key(
        (), "a list of folders, tokenizer.json files or Hub ids", required=True
    )
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = key((), "counts folders, whose held-out sample stands for a corpus")
    parallel: str | None = key(None, "a folder of LANG.txt files that translate one text")
    hidden_size: int | None = key(
        None, "a model's width, to price each vocabulary in parameters", low=1
    )
    threads: int | None = same_key(TrainConfig, "threads")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")
