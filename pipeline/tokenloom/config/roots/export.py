"""The keys of `export`."""

from dataclasses import dataclass
from typing import Literal

from tokenloom.config.schema import (
    key,
)


@dataclass(frozen=True)
class ExportConfig:
    tokenizer: str = key(
        "", "a tokenizer or model folder, a tokenizer.json or a Hub id", required=True
    )
    format: Literal["gguf", "tiktoken"] | None = key(None, "the runtime's format", required=True)
    out: str | None = key(None, "the file to write; without one, a new file under outputs/")
    overwrite: bool = key(False, "replace out if tokenloom wrote it")
