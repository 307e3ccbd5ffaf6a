"""A change of vocabulary, as `extend`, `prune` and `transplant` each hand it to the weights."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokenloom.tokenizer.loading import Pretrained


@dataclass(frozen=True)
class Change:
    """Each id of the new tokenizer is in `kept` or in `pieces`."""

    tokenizer: Pretrained
    """The new tokenizer."""
    kept: Mapping[int, int]
    """From a new id to the old id whose rows it keeps."""
    pieces: Mapping[int, tuple[int, ...]]
    """From a new id to the old ids whose mean it starts as; with none, the mean of all rows."""
    stop_tokens: tuple[str, ...] = ()
    """Tokens that end generation, beside those that did so before and are still there."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class TokenTensor:
    """A stored tensor that has one slice for each token."""

    name: str
    file: str
    axis: int
    parameters: tuple[str, ...]
    """The names of the parameters that it fills in the loaded model; tied ones share a tensor."""
