"""BPE-dropout, for a model's training loop. It is never part of a stored tokenizer."""

import copy
from typing import Any, TypeVar

from tokenloom.errors import UserError

Tokenizer = TypeVar("Tokenizer")


def with_dropout(tokenizer: Tokenizer, probability: float = 0.1) -> Tokenizer:
    """A copy of a loaded BPE tokenizer that skips each merge with this probability.

    The original is unchanged, and is what the copy's `save_pretrained` writes.
    """
    if not 0 <= probability <= 1:
        raise UserError(f"The probability of dropout is from 0 to 1, not {probability}.")
    model = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    if not hasattr(model, "dropout"):
        raise UserError("Dropout needs a BPE tokenizer, as AutoTokenizer loads it.")
    noisy: Any = copy.deepcopy(tokenizer)
    noisy.backend_tokenizer.model.dropout = probability or None
    noisy.save_pretrained = tokenizer.save_pretrained  # type: ignore[attr-defined]
    return noisy
