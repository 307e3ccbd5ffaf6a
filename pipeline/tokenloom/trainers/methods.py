"""Each `model` by its name, with the engines that train it and the memory that they need."""

from dataclasses import dataclass
from importlib import import_module

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.runtime.budget import MB
from tokenloom.trainers.native import memory_needed
from tokenloom.trainers.request import Engine, Request, Vocabulary


@dataclass(frozen=True)
class Method:
    """Its sizes are estimates, which cover it on random words."""

    module: str
    stock: tuple[int, int] | None = None
    """If `tokenizers` can train it, the bytes that it holds for each word and each byte."""
    native: tuple[int, int] = (0, 0)
    """The same for the native engine, beyond what BPE takes."""
    seed_factor: int = 1
    """How many times the vocabulary it learns before it prunes."""
    running_text: int = 0
    """The most bytes of running text that it reads."""


METHODS = {
    "bpe": Method("bpe", stock=(400, 110)),
    "wordpiece": Method("wordpiece", stock=(400, 110)),
    "unigram": Method("unigram", stock=(400, 200), seed_factor=2),
    "superbpe": Method("superbpe", running_text=64 * MB),
    "parity_bpe": Method("parity_bpe", native=(100, 40)),
    "pathpiece": Method("pathpiece", seed_factor=2),
    "sage": Method("sage", seed_factor=2, running_text=16 * MB),
    "word": Method("baselines", native=(100, 4)),
    "char": Method("baselines"),
    "byte": Method("baselines"),
}
BYTES_A_BYTE_OF_RUNNING_TEXT = 24


def train_method(words: Words, request: Request) -> Vocabulary:
    """Each method is imported here, since most bring Numba with them."""
    name = request.model.name
    module = import_module(f"tokenloom.trainers.{METHODS[name].module}")
    return getattr(module, f"train_{name}")(words, request)


def training_bytes(model: ModelConfig, engine: Engine, slots: int, words: int, size: int) -> int:
    """The most memory that training takes on so many words of `size` bytes in all."""
    method, on_bytes = METHODS[model.name], model.alphabet == "bytes"
    # The words, and on characters a second copy of them as 32-bit ids.
    table = words * (24 if on_bytes else 48) + size * (2 if on_bytes else 5) + slots * 500
    if engine == "tokenizers" and method.stock:
        return table + words * method.stock[0] + size * method.stock[1]
    alphabet, merges = 256 if on_bytes else slots, method.seed_factor * slots
    own = words * method.native[0] + size * method.native[1] + (merges - slots) * 2000
    return table + own + memory_needed(words, size, merges=merges, alphabet_size=alphabet)
