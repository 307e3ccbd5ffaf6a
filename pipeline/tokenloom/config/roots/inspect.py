"""The keys of `inspect`."""

from dataclasses import dataclass

from tokenloom.config.schema import (
    key,
)


@dataclass(frozen=True)
class InspectConfig:
    tokenizers: tuple[str, ...] = key(
        (), "a list of folders, tokenizer.json files or Hub ids", required=True
    )
    text: str | None = key(None, "the text to cut; without one, standard input")
