"""The keys of `check`."""

from dataclasses import dataclass

from tokenloom.config.schema import (
    CorpusConfig,
    key,
)


@dataclass(frozen=True)
class CheckConfig:
    tokenizer: str = key(
        "", "a tokenizer or model folder, a tokenizer.json or a Hub id", required=True
    )
    against: str | None = key(None, "another tokenizer to compare it with")
    corpus: CorpusConfig = key(CorpusConfig, "")
    weights: bool = key(False, "read the model's weights, and rank its under-trained tokens")
    json: bool = key(False, "print only JSON, for CI")
