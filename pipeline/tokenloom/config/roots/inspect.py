"""The keys of `inspect`."""

from dataclasses import dataclass

from tokenloom.config.schema import Verbatim, key


@dataclass(frozen=True)
class InspectConfig:
    tokenizers: tuple[str, ...] = key(
        (), "a list of folders, tokenizer.json files or Hub ids", required=True
    )
    text: Verbatim | None = key(None, "the text to cut; without one, standard input")
    messages: str | None = key(
        None, "a conversation for the chat template: JSON, a file of it, or - for standard input"
    )
    add_special_tokens: bool = key(False, "show what encode puts around a text, such as BOS")
