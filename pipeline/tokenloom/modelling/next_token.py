"""Tune a causal model's rows by the loss that it was trained with, on blocks of running text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from tokenloom.modelling.encoding import DocumentEncoder
from tokenloom.modelling.new_rows import Gradients, NewRows
from tokenloom.modelling.optimizer import Rates
from tokenloom.modelling.passages import Texts, shares_of, up_to
from tokenloom.modelling.processes import Processes

TRAINING_BYTES = 64_000_000
# Where so few of a text's tokens occur just once, those that never occur hardly matter to the loss.
_RARE_SHARE = 0.005


@dataclass(frozen=True)
class Blocks:
    """The text as rows of equal length, each led by the start token."""

    ids: NDArray[np.int32]
    chances: NDArray[np.float64]
    """Each row's chance of being drawn, as a running sum."""
    weights: NDArray[np.float32]
    """The weight of each row's loss."""

    def draw(self, count: int, *seed: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        drawn = np.searchsorted(self.chances, np.random.default_rng(seed).random(count))
        return self.ids[drawn], self.weights[drawn]


def cut_blocks(
    texts: Texts,
    shares: Mapping[str, float],
    encode: DocumentEncoder,
    new_ids: Collection[int],
    length: int,
) -> Blocks | None:
    """Encode the text and cut it into blocks of `length` tokens. None if there is no text."""
    parts, densities = [], []
    for group, share in shares_of(texts, shares).items():
        documents = list(up_to(texts[group], share * TRAINING_BYTES))
        between = np.array(encode.between, np.int32)
        stream = np.concatenate([part for ids in encode.many(documents) for part in (ids, between)])
        parts.append(np.resize(stream, (-(-len(stream) // length), length)))
        densities += [share / sum(len(text.encode()) for text in documents)] * len(parts[-1])
    if not densities:
        return None
    ids, natural = np.concatenate(parts), np.divide(densities, sum(densities))
    # Half of the draws go by how many new tokens a block has, so that rare terms are seen. The
    # weights undo that, or the model would learn to expect those terms everywhere.
    new = np.isin(ids, list(new_ids)).sum(axis=1)
    boost = (1 + new / (natural @ new or 1)) / 2
    chances = np.cumsum(natural * boost)
    led = np.insert(ids, 0, encode.start, axis=1)
    return Blocks(led, chances / chances[-1], (1 / boost).astype(np.float32))


def needed_outputs(blocks: Blocks, new_ids: Sequence[int]) -> NDArray[np.int64] | None:
    """The ids whose logits the loss needs, or None for all. A small model's head is much of it."""
    counts = np.bincount(blocks.ids.ravel())
    if blocks.ids.size * _RARE_SHARE < max((counts == 1).sum(), 1000):
        return None
    return np.union1d(np.flatnonzero(counts), new_ids)


def next_token_gradients(
    new: NewRows,
    rows: Sequence[Tensor],
    ids: NDArray[np.int32],
    weights: NDArray[np.float32],
    outputs: NDArray[np.int64] | None = None,
) -> list[Tensor]:
    """The gradients of the blocks' summed loss."""
    batch = torch.from_numpy(ids).long().to(new.ids.device)
    columns = None if outputs is None else torch.from_numpy(outputs).to(batch)
    # A block begins anywhere in a document, so its first token says nothing of beginnings.
    targets = batch[:, 2:].contiguous()
    if columns is not None:
        targets = torch.searchsorted(columns, targets)

    def loss() -> Tensor:
        read = batch[:, :-1]  # the mask only keeps transformers from warning of a pad id
        output = new.model(input_ids=read, attention_mask=torch.ones_like(read), use_cache=False)
        logits = output.logits[:, 1:]
        losses = functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
        )
        return losses.view(targets.shape).sum(1) @ torch.from_numpy(weights).to(losses)

    return new.gradients(rows, loss, columns)


@dataclass(frozen=True)
class NextToken:
    """The `Lesson` of a causal model."""

    blocks: Blocks
    blocks_per_step: int
    outputs: NDArray[np.int64] | None
    halved = False
    rates = Rates(first=0.05, slowing_steps=40)

    @property
    def tokens_per_step(self) -> int:
        return self.blocks_per_step * (self.blocks.ids.shape[1] - 1)

    @property
    def steps_per_pass(self) -> float:
        return len(self.blocks.ids) / self.blocks_per_step

    def contents(self) -> list[bytes]:
        return [self.blocks.ids.tobytes(), self.blocks.chances.tobytes()]

    def start(self, new: NewRows, processes: Processes) -> Gradients:
        def gradients(rows: Sequence[Tensor], step: int) -> list[Tensor]:
            ids, weights = self.blocks.draw(self.blocks_per_step * processes.size, step)
            own = slice(processes.rank, None, processes.size)
            return next_token_gradients(new, rows, ids[own], weights[own], self.outputs)

        return gradients
