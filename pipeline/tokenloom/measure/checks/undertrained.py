"""Find the tokens whose rows training hardly touched, after Land and Bartolo (2024)."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import UserError, plural
from tokenloom.measure.checks.finding import Finding, Listed, TokenLabels
from tokenloom.measure.checks.vocabulary import NEVER_IN_UTF8
from tokenloom.pretrained.tensors import StoredTensor, embeddings_of, read_rows
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.spec import Token

Repeat = Callable[[Sequence[int]], list[float]]
"""For each id, a model's best chance of repeating that token."""

_CANDIDATES = 0.02
_ROUND = 50
_CONFIRMED_BELOW = 0.001
_HEALTHY_ABOVE = 0.01
_CONTROLS = 9
_BLOCK = 8192


def rank_tokens(
    files: Files, tokens: Mapping[int, Token], findings: Sequence[Finding]
) -> list[int]:
    """Order ids by their embedding rows, the least trained first.

    Special tokens, parts of characters and those that `findings` call unreachable are left out.
    """
    if not (embeddings := list(embeddings_of(files).values())):
        raise UserError(f"{files.name} has no embedding under a known name. Drop weights=true.")
    unreachable = {t.id for f in findings if f.name == "unreachable-tokens" for t in f.tokens}
    inputs, count = embeddings[0], embeddings[0].shape[0]
    sample = range(0, min(each.shape[0] for each in embeddings), max(count // 64, 1))
    if np.array_equal(read_rows(inputs, sample), read_rows(embeddings[-1], sample)):
        # As an output row, each one that is never right is pushed the same way.
        unused = [i for i, token in tokens.items() if token.data and token.data[0] in NEVER_IN_UTF8]
        unused = [i for i in unused or sorted(unreachable) if i < count] or [*sample]
        direction = read_rows(inputs, unused).mean(axis=0)
        scores = _by_block(inputs, lambda rows: -(rows @ direction) / (_norms(rows) + 1e-30))
    else:  # an input row that is never read only decays
        scores = _by_block(inputs, _norms)
    return [
        index
        for index in np.argsort(scores, kind="stable").tolist()
        if index in tokens and index not in unreachable and _is_whole(tokens[index])
    ]


def under_trained(ranked: Sequence[int], labels: TokenLabels, repeat: Repeat | str) -> Finding:
    """Try the top of the ranking. `repeat` asks the model, or is the reason why it can't."""
    candidates = ranked[: max(round(len(ranked) * _CANDIDATES), _ROUND)]
    chances: dict[int, float] = {}
    if not isinstance(repeat, str):
        healthy = ranked[len(ranked) // 2 :][:_CONTROLS]
        if healthy and median(repeat(healthy)) > _HEALTHY_ABOVE:
            chances = _try_in_rounds(candidates, repeat)
        else:
            repeat = "the model can't repeat healthy tokens either"
    tokens = tuple(
        Listed(i, labels.text(i), chances[i], chances[i] < _CONFIRMED_BELOW)
        if i in chances
        else Listed(i, labels.text(i))
        for i in candidates
    )
    confirmed = [token.id for token in tokens if token.confirmed]
    if isinstance(repeat, str):
        message = f"These rows look least trained, but nothing is confirmed: {repeat}."
    elif confirmed:
        message = (
            f"{plural(len(confirmed), 'token')} confirmed, of the {len(chances):,} whose rows "
            "look least trained: the model can't even repeat them."
        )
    else:
        message = f"These rows look least trained, but of {len(chances)} tried none is confirmed."
    return Finding(
        "under-trained-tokens",
        "warning" if confirmed else "note",
        message,
        labels.some(confirmed, 100) if confirmed else labels.some(candidates, 20),
        "Keep such tokens out of prompts, train on text that has them, or drop them with "
        "tokenloom prune.",
        tokens=tokens,
    )


def _norms(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.linalg.norm(rows, axis=1)


def _by_block(
    tensor: StoredTensor, score: Callable[[NDArray[np.float32]], NDArray[np.float32]]
) -> NDArray[np.float32]:
    ids = range(tensor.shape[0])
    blocks = (read_rows(tensor, ids[start : start + _BLOCK]) for start in ids[::_BLOCK])
    return np.concatenate(list(map(score, blocks)))


def _is_whole(token: Token) -> bool:
    whole = token.data.decode(errors="ignore").encode() == token.data
    return whole and token.kind in ("piece", "added")


def _try_in_rounds(candidates: Sequence[int], repeat: Repeat) -> dict[int, float]:
    """Ask the model about each candidate in turn, until a whole round confirms none."""
    chances: dict[int, float] = {}
    for start in range(0, len(candidates), _ROUND):
        ids = candidates[start : start + _ROUND]
        chances |= zip(ids, found := repeat(ids), strict=True)
        if min(found) >= _CONFIRMED_BELOW:
            break
    return chances
