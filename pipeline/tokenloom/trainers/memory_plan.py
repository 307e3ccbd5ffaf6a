"""Choose the engine, and the thinning that makes a table fit in memory."""

import math

from tokenloom.config.schema import AUTO_VOCAB_SIZE, ModelConfig, TrainConfig
from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.words import Words, WordSource
from tokenloom.counts.workers import SMALL_CORPUS_BYTES
from tokenloom.errors import UserError
from tokenloom.runtime.budget import LEAST_MEMORY, MB, PROCESS_BYTES, Budget, format_size
from tokenloom.runtime.progress import Progress
from tokenloom.trainers.method import Engine
from tokenloom.trainers.methods import METHODS
from tokenloom.trainers.native.memory import MAX_CELLS, memory_needed

# The time of `tokenizers` grows with the distinct words too, and with the square of their length.
_QUICK_DISTINCT_BYTES, _QUICK_MEAN_LENGTH = 5 * MB, 100
_BYTES_A_BYTE_OF_RUNNING_TEXT = 24
_ENCODING_BYTES = 150 * MB  # for one piece of running text
_LEAST_WORDS_A_TOKEN = 5
_VERIFYING_BYTES, _VERIFYING_BYTES_A_TOKEN = 250 * MB, 3000


class TooBigError(UserError):
    """The table doesn't fit. Its counts are worth keeping for a run with other keys."""


def wanted_size(config: TrainConfig) -> int:
    return AUTO_VOCAB_SIZE if config.vocab_size == "auto" else config.vocab_size


def check_engine(config: TrainConfig) -> None:
    if config.engine == "tokenizers" and not _stock_can_train(config):
        how = f" with {_beyond_stock(config)}" if METHODS[config.model.name].stock else ""
        raise UserError(f"tokenizers can't train model={config.model.name}{how}. Use engine=auto.")


def _stock_can_train(config: TrainConfig) -> bool:
    return METHODS[config.model.name].stock is not None and not _beyond_stock(config)


def _beyond_stock(config: TrainConfig) -> str:
    """The keys that the method's trainer in `tokenizers` can't follow."""
    model, stock = config.model, METHODS[config.model.name].stock
    keys = {
        "character_coverage=auto": model.character_coverage == "auto"
        and not (stock and stock.auto_coverage),
        "ban": config.ban,
        "model.max_token_characters": model.max_token_characters,
        "model.min_documents": model.min_documents > 1,
    }
    return " and ".join(key for key, is_set in keys.items() if is_set)


def training_bytes(model: ModelConfig, engine: Engine, slots: int, words: int, size: int) -> int:
    """The most memory that training takes on so many words of `size` bytes in all."""
    method, on_bytes = METHODS[model.name], model.alphabet == "bytes"
    # The words, and on characters a second copy of them as 32-bit ids.
    table = words * (24 if on_bytes else 48) + size * (2 if on_bytes else 5) + slots * 500
    if model.min_documents > 1:  # most words have one or two; on characters there is a copy too
        table += words * (1 if on_bytes else 2) * (16 + 8 * min(model.min_documents, 4))
        table += slots * method.seed_factor * (400 + 200 * model.min_documents)
    if engine == "tokenizers" and method.stock:
        return table + words * method.stock.memory.per_word + size * method.stock.memory.per_byte
    alphabet, merges = 256 if on_bytes else slots, method.seed_factor * slots
    own = words * method.memory.per_word + size * method.memory.per_byte + (merges - slots) * 2000
    return table + own + memory_needed(words, size, merges=merges, alphabet_size=alphabet)


def running_text_bytes(config: TrainConfig) -> int:
    """How much running text the method reads. Under a bound, it gets a third of the room."""
    most = METHODS[config.model.name].running_text
    if not config.memory:
        return most
    return min(most, (config.memory - PROCESS_BYTES) // (3 * _BYTES_A_BYTE_OF_RUNNING_TEXT))


def asked_running_text(config: TrainConfig) -> int | None:
    return config.running_text if METHODS[config.model.name].reads_more else None


def room_beside(words: Words, config: TrainConfig, budget: Budget) -> int:
    """The memory for the text that `running_text` asks for, once the words have been learned."""
    size = int(lengths_of(words.texts).sum())
    held = len(words.texts) * 80 + size * 5 + wanted_size(config) * 1500
    return budget.memory - PROCESS_BYTES - _ENCODING_BYTES - held


def _needed(config: TrainConfig, engine: Engine, slots: int, words: int, size: int) -> int:
    running = running_text_bytes(config) * _BYTES_A_BYTE_OF_RUNNING_TEXT
    return running + training_bytes(config.model, engine, slots, words, size)


def _least_memory(config: TrainConfig) -> int:
    """Enough to count, to train on a table that can still fill the vocabulary, and to verify."""
    engine: Engine = "native" if config.engine == "auto" else config.engine
    slots = wanted_size(config)
    words = _LEAST_WORDS_A_TOKEN * slots
    training = _needed(config, engine, slots, words, 10 * words)
    needed = PROCESS_BYTES + max(training, _VERIFYING_BYTES + _VERIFYING_BYTES_A_TOKEN * slots)
    return max(LEAST_MEMORY, math.ceil(needed / (100 * MB)) * 100 * MB)


def check_memory(config: TrainConfig) -> None:
    if config.memory and config.memory < (least := _least_memory(config)):
        raise UserError(
            f"memory={format_size(config.memory)} is too small for this run. "
            f"Use at least memory={least // MB}MB."
        )


def fit_to_machine(
    config: TrainConfig, source: WordSource, slots: int, budget: Budget, progress: Progress
) -> tuple[Engine, int]:
    """The engine, and the count under which words are thinned; 1 thins nothing."""
    counts = source.counts
    rows, size = counts.manifest["rows"], counts.manifest["pretoken_bytes"]
    trainer = METHODS[config.model.name].stock
    small = (trainer and trainer.quick_below) or SMALL_CORPUS_BYTES
    quick = (
        sum(group.counted_bytes for group in counts.groups.values()) < small
        and size < min(_QUICK_DISTINCT_BYTES, _QUICK_MEAN_LENGTH * rows)
        and not counts.manifest["long_pretokens"]
    )
    engine: Engine = "tokenizers" if config.engine == "auto" else config.engine
    if config.engine == "auto":
        stock = quick and not budget.bounded and _stock_can_train(config)
        engine = "tokenizers" if stock else "native"
    elif engine == "tokenizers" and not quick:
        progress.warn(
            "The tokenizers engine may take minutes to hours on a corpus of this size. "
            "engine=native takes seconds."
        )

    def needed(words: int, size: int) -> int:
        return PROCESS_BYTES + _needed(config, engine, slots, words, size)

    def fits(words: int, size: int) -> bool:
        return needed(words, size) <= budget.memory and words + size < 0.99 * MAX_CELLS

    thinning = source.threshold_to_fit(fits)
    if config.thinning and thinning:
        if config.thinning >= thinning:
            return engine, config.thinning
        if budget.bounded:  # as when the config of an earlier run is given another corpus
            raise TooBigError(
                f"thinning={config.thinning} leaves too many words for "
                f"memory={format_size(budget.memory)}. Set thinning=null, or raise memory."
            )
    if thinning is None or (thinning > 1 and not budget.bounded):
        bound = format_size(max(0.8 * budget.memory, _least_memory(config)))
        raise TooBigError(
            f"Training on {rows:,} distinct words needs {format_size(needed(rows, size))} of "
            f"memory. Pass memory={bound} to thin the rare ones."
        )
    return engine, thinning
