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
        (),
        "a list of folders, tokenizer.json files or Hub ids; a sweep's folder stands for its runs",
        required=True,
    )
    corpus: CorpusConfig = key(CorpusConfig, "")
    counts: tuple[str, ...] = key((), "counts folders, whose held-out sample stands for a corpus")
    parallel: str | None = key(None, "a folder of LANG.txt files that translate one text")
    hidden_size: int | None = key(
        None, "a model's width, to price each vocabulary in parameters", low=1
    )
    context_window: int = key(8192, "a number of tokens, to say how much text fits in it", low=1)
    price_per_million: float | None = key(
        None, "what a million tokens cost, to price each group and language", low=0, high=1e9
    )
    threads: int | None = same_key(TrainConfig, "threads")
    out: str | None = same_key(TrainConfig, "out")
    overwrite: bool = same_key(TrainConfig, "overwrite")
