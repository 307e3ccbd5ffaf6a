"""The optimizer of the new rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

SHARED_RATE = 0.5
MEMORY = 0.98
FLOOR = 2e-3
AVERAGED_SHARE = 1 / 8
BLOCK_WIDTH = 1024  # finding a basis takes the cube of the width


@dataclass(frozen=True)
class Rates:
    """The learning rate, as a share of a table's spread."""

    first: float
    slowing_steps: int

    def at(self, step: int) -> float:
        return self.first / (1 + step / self.slowing_steps) ** 0.5


class TokenFamilies:
    """Groups of tokens that begin or end alike. They are used alike, so they share steps.

    A row takes its own step, and one for each of its families: all new tokens, and those with the
    same first piece, first two pieces, last piece and last two pieces.
    """

    def __init__(self, pieces: Sequence[tuple[int, ...]], device: torch.device) -> None:
        keys = [
            [("all", ())]
            + [("first", own[:size]) for size in (1, 2) if size <= len(own)]
            + [("last", own[-size:]) for size in (1, 2) if size <= len(own)]
            for own in pieces
        ]
        sizes = Counter(key for own in keys for key in own)
        shared = [key for key, size in sizes.items() if size > 1]
        places = {key: place for place, key in enumerate(shared, len(pieces))}
        self.size = len(pieces) + len(shared)
        links = [(row, row) for row in range(len(pieces))]
        links += [
            (row, places[key]) for row, own in enumerate(keys) for key in own if key in places
        ]
        self._to_families = _Sums([(family, row) for row, family in links], device)
        self._to_rows = _Sums(links, device)

    def gather(self, gradient: Tensor) -> Tensor:
        """Each row's gradient, then each family's."""
        return self._to_families(gradient)

    def scatter(self, steps: Tensor) -> Tensor:
        return self._to_rows(steps)


class Optimizer:
    """RMSProp along the principal axes of one table's gradients, with an average of its iterates.

    Hidden states are so lopsided (variances a million times apart in SmolLM2) that along the
    stored axes any rate is too high for a few directions and too low for the rest.
    """

    def __init__(self, rows: Tensor, spread: float, families: TokenFamilies) -> None:
        self._spread, self._families = spread, families
        self.rows, self.average = rows.clone(), rows.clone()
        self.state = {"rows": self.rows, "average": self.average}
        """Every tensor that a step changes, always in place."""
        for index, block in enumerate(rows.split(BLOCK_WIDTH, dim=1)):
            width = block.shape[1]
            self.state[f"covariance.{index}"] = rows.new_zeros(width, width)
            self.state[f"basis.{index}"] = torch.eye(width, device=rows.device)
            self.state[f"variance.{index}"] = rows.new_zeros(families.size, width)

    def step(self, gradient: Tensor, number: int, rate: float) -> None:
        """Steps are numbered from 1."""
        blocks = (gradient * self._spread).split(BLOCK_WIDTH, dim=1)
        moves = [self._direction(block, index, number) for index, block in enumerate(blocks)]
        self.rows.sub_(torch.cat(moves, dim=1), alpha=rate * min(number / 3, 1) * self._spread)
        # The average stands in for a rate that falls to zero, which would have to know the end.
        self.average.lerp_(self.rows, 1 / (1 + AVERAGED_SHARE * (number - 1)))

    def _direction(self, gradient: Tensor, index: int, number: int) -> Tensor:
        covariance, basis, variance = (
            self.state[f"{name}.{index}"] for name in ("covariance", "basis", "variance")
        )
        covariance.addmm_(gradient.T, gradient, beta=MEMORY)
        if number <= 3 or number % (5 if number <= 50 else 20) == 0:
            fresh = torch.linalg.eigh(covariance.cpu().double()).eigenvectors.float().to(basis)
            variance.copy_(variance @ (basis.T @ fresh).square())
            basis.copy_(fresh)
        turned = self._families.gather(gradient @ basis)
        variance.lerp_(turned.square(), 1 - MEMORY)
        turned /= (variance / (1 - MEMORY**number)).sqrt_().add_(FLOOR)
        return self._families.scatter(turned) @ basis.T


class _Sums:
    """A sparse matrix with 1 on its diagonal, and `SHARED_RATE` at its other `entries`."""

    def __init__(self, entries: list[tuple[int, int]], device: torch.device) -> None:
        self._targets, self._sources = torch.tensor(sorted(entries), device=device).T.contiguous()
        self._weights = torch.where(self._targets == self._sources, 1.0, SHARED_RATE)[:, None]
        self._size = int(self._targets[-1]) + 1

    def __call__(self, rows: Tensor) -> Tensor:
        sums = rows.new_zeros(self._size, rows.shape[1])
        return sums.index_add_(0, self._targets, rows[self._sources] * self._weights)
