"""How long the new tables are, and where each of their rows comes from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenloom.adapt.change import Change
from tokenloom.adapt.weights.plan import ModelPlan, named_ids, token_ids

NEW, PADDING = -1, -2


@dataclass(frozen=True)
class Layout:
    change: Change
    tokens_before: int
    tokens: int
    rows: int
    tokenless: dict[int, int]
    """From old to new, the ids that a config names but no token has: an image's placeholder."""

    def length(self, before: int) -> int:
        """Of a table that had `before` rows."""
        return max(self.rows, before) if self.tokens >= self.tokens_before else self.rows

    def sources(self, before: int) -> NDArray[np.int64]:
        """For each row of that table the old row that it copies, or NEW, or PADDING."""
        sources = np.full(self.length(before), PADDING)
        if self.tokens >= self.tokens_before:
            spare = np.arange(self.tokens, before)
            sources[spare] = spare
        sources[list(self.change.pieces)] = NEW
        sources[list(self.change.kept)] = list(self.change.kept.values())
        for old, new in self.tokenless.items():
            if old < before and new < len(sources):
                sources[new] = old
        sources[sources >= before] = NEW  # a token that had no row
        return sources


def plan_layout(plan: ModelPlan, change: Change, multiple: int | None) -> Layout:
    ids = set(token_ids(change.tokenizer).values())
    if strays := ids ^ change.kept.keys() ^ change.pieces.keys():
        raise ValueError(f"id {min(strays)} must be a token, and either kept or new")
    tokens = max(ids) + 1
    grows = tokens >= plan.tokens
    beyond = sorted(index for index in named_ids(plan) if index >= plan.tokens)
    with_row = [index for index in beyond if index < plan.rows]
    if grows and all(index >= tokens for index in with_row):
        tokenless = {index: index for index in with_row}
    else:
        tokenless = {index: tokens + place for place, index in enumerate(with_row)}
    rows = max(tokens + len(with_row), plan.rows if grows else 0)
    rows += -rows % (multiple or 1)
    without_row = beyond[len(with_row) :]
    shift = max(0, rows - min(without_row, default=rows))
    tokenless |= {index: index + shift for index in without_row}
    return Layout(change, plan.tokens, tokens, rows, tokenless)
