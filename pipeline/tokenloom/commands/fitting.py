"""Choose the engine, and the thinning that makes a table fit in memory."""

import math

from tokenloom.config.schema import AUTO_VOCAB_SIZE, TrainConfig
from tokenloom.counts.build import SMALL_CORPUS_BYTES
from tokenloom.counts.words import WordSource
from tokenloom.errors import UserError
from tokenloom.runtime.budget import LEAST_MEMORY, MB, PROCESS_BYTES, Budget, format_size
from tokenloom.runtime.progress import Progress
from tokenloom.trainers.methods import METHODS, training_bytes
from tokenloom.trainers.native import MAX_CELLS
from tokenloom.trainers.request import Engine

# The time of `tokenizers` grows with the distinct words too, and with the square of their length.
_QUICK_DISTINCT_BYTES, _QUICK_MEAN_LENGTH = 5 * MB, 100
_LEAST_WORDS_A_TOKEN = 5
_VERIFYING_BYTES, _VERIFYING_BYTES_A_TOKEN = 250 * MB, 3000


class TooBigError(UserError):
    """The table doesn't fit. Its counts are worth keeping for a run with other keys."""


def wanted_size(config: TrainConfig) -> int:
    return AUTO_VOCAB_SIZE if config.vocab_size == "auto" else config.vocab_size


def check_engine(config: TrainConfig) -> None:
    if config.engine == "native" and not METHODS[config.model.name].has_native:
        raise UserError(
            f"The native engine can't train model={config.model.name}. Use engine=auto."
        )


def _least_memory(config: TrainConfig) -> int:
    """Enough to count, to train on a table that can still fill the vocabulary, and to verify."""
    native = config.engine != "tokenizers" and METHODS[config.model.name].has_native
    engine: Engine = "native" if native else "tokenizers"
    slots = wanted_size(config)
    words = _LEAST_WORDS_A_TOKEN * slots
    training = training_bytes(config.model, engine, slots, words, 10 * words)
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
    counts = source.counts
    rows, size = counts.manifest["rows"], counts.manifest["pretoken_bytes"]
    quick = (
        sum(group.counted_bytes for group in counts.groups.values()) < SMALL_CORPUS_BYTES
        and size < min(_QUICK_DISTINCT_BYTES, _QUICK_MEAN_LENGTH * rows)
        and not counts.manifest["long_pretokens"]
    )
    engine: Engine = "tokenizers" if config.engine == "auto" else config.engine
    if config.engine == "auto" and METHODS[config.model.name].has_native:
        engine = "tokenizers" if quick and not budget.chosen else "native"
    elif engine == "tokenizers" and not quick:
        progress.warn(
            "The tokenizers engine may take minutes to hours on a corpus of this size. "
            "corpus.max_bytes makes it smaller."
        )

    def needed(words: int, size: int) -> int:
        return PROCESS_BYTES + training_bytes(config.model, engine, slots, words, size)

    def fits(words: int, size: int) -> bool:
        return needed(words, size) <= budget.memory and words + size < 0.99 * MAX_CELLS

    thinning = source.threshold_to_fit(fits)
    if config.thinning and thinning:
        if config.thinning >= thinning:
            return engine, config.thinning
        if budget.chosen:  # as when the config of an earlier run is given another corpus
            raise TooBigError(
                f"thinning={config.thinning} leaves too many words for "
                f"memory={format_size(budget.memory)}. Set thinning=null, or raise memory."
            )
    if thinning is None or (thinning > 1 and not budget.chosen):
        bound = format_size(max(0.8 * budget.memory, _least_memory(config)))
        raise TooBigError(
            f"Training on {rows:,} distinct words needs {format_size(needed(rows, size))} of "
            f"memory. Pass memory={bound} to thin the rare ones."
        )
    return engine, thinning
