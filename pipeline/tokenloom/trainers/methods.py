"""Each `model` by its name, with the engines that train it and the memory that they need."""

from collections.abc import Callable
from dataclasses import dataclass

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.trainers.bpe import train_bpe
from tokenloom.trainers.native import memory_needed
from tokenloom.trainers.request import Engine, Request, Vocabulary
from tokenloom.trainers.unigram import train_unigram
from tokenloom.trainers.wordpiece import train_wordpiece


@dataclass(frozen=True)
class Method:
    train: Callable[[Words, Request], Vocabulary]
    has_native: bool
    # What the trainer of `tokenizers` holds. An estimate, which covers it on random words.
    bytes_a_word: int
    bytes_a_byte: int


METHODS = {
    "bpe": Method(train_bpe, True, 400, 110),
    "wordpiece": Method(train_wordpiece, True, 400, 110),
    "unigram": Method(train_unigram, False, 400, 200),
}


def training_bytes(model: ModelConfig, engine: Engine, slots: int, words: int, size: int) -> int:
    """The most memory that training takes on so many words of `size` bytes in all."""
    on_bytes = model.alphabet == "bytes"
    # The words, and on characters a second copy of them as 32-bit ids.
    table = words * (24 if on_bytes else 48) + size * (2 if on_bytes else 5) + slots * 500
    if engine == "tokenizers":
        method = METHODS[model.name]
        return table + words * method.bytes_a_word + size * method.bytes_a_byte
    alphabet = 256 if on_bytes else slots
    return table + memory_needed(words, size, merges=slots, alphabet_size=alphabet)
