"""What tuning is given, and what it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenloom.adapt.change import Change, TokenTensor
from tokenloom.config.commands import TuneConfig
from tokenloom.tokenizer.loading import Pretrained


@dataclass(frozen=True)
class TuningJob:
    folder: Path
    """A loadable model whose rows for `change.pieces` are to be tuned, in place."""
    base: str
    change: Change
    old_tokenizer: Pretrained
    texts: Mapping[str, list[str]]
    """Documents to train on, by group."""
    shares: Mapping[str, float]
    """Each group's share of the bytes."""
    held_out: Mapping[str, list[str]]
    config: TuneConfig
    saved: Path
    """For checkpoints: a folder that outlives a kill."""
    threads: int
    tensors: Sequence[TokenTensor]


@dataclass(frozen=True)
class Tuned:
    """With nothing to train there are no steps and no bits per byte, and a note says why."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    device: str = "cpu"
    processes: int = 1
    resumed_step: int = 0
    measured_bytes: int = 0
    """How much text the bits per byte were measured on."""
    base_bits_per_byte: float | None = None
    mean_bits_per_byte: float | None = None
    tuned_bits_per_byte: float | None = None
    """Of the rows that were written."""
    notes: tuple[str, ...] = ()
    """Warnings, for the summary."""
