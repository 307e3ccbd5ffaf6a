"""Pruning a Unigram or a WordPiece, in which no piece rests on another."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping

from tokenloom.adapt.spelling import longest_first
from tokenloom.tokenizer.legacy import vocabulary_of
from tokenloom.tokenizer.reachable import split_apart_ids
from tokenloom.tokenizer.spec import TokenizerSpec


def least_needed_pieces(
    spec: TokenizerSpec, counts: Mapping[int, int], protected: Collection[int], number: int
) -> set[int]:
    """Unused pieces go first. Then always the one whose other spelling adds the fewest tokens."""
    model = spec["model"]
    unigram = model["type"] == "Unigram"
    if unigram:
        spellings = {index: piece for index, (piece, _) in enumerate(model["vocab"])}
        scores = [score for _, score in model["vocab"]]
        worth = {index: (scores[index], -index) for index in spellings}
    else:
        spellings = {index: piece for piece, index in model["vocab"].items()}
        spare = set(split_apart_ids(spec))  # such as BERT's [unused0]
        worth = {index: (index not in spare, -index) for index in spellings}
    candidates = sorted(
        (index for index in spellings if index not in protected), key=worth.__getitem__
    )
    dropped = set([index for index in candidates if index not in counts][:number])
    if len(dropped) == number:
        return dropped

    uses = Counter(counts)
    left = {piece: index for piece, index in vocabulary_of(spec).items() if index not in dropped}

    def replacement(index: int) -> list[int]:
        piece = spellings[index]
        del left[piece]
        if unigram:
            others = _likeliest(piece, left, scores)
        else:
            found = longest_first(piece, left, model["continuing_subword_prefix"])
            others = [left[each] for each in found]
        left[piece] = index
        return others

    # A cost rises as other pieces go, so it is worked out afresh when its turn seems to have come.
    queue = [(uses[index], rank, index) for rank, index in enumerate(candidates) if index in counts]
    heapq.heapify(queue)
    while len(dropped) < number:
        assumed, rank, index = heapq.heappop(queue)
        others = replacement(index)
        length = len(others) or len(spellings[index].encode())  # by byte fallback
        if (cost := uses[index] * (length - 1)) > assumed:
            heapq.heappush(queue, (cost, rank, index))
            continue
        dropped.add(index)
        del left[spellings[index]]
        for other in others:
            uses[other] += uses[index]
    return dropped


def _likeliest(text: str, ids: Mapping[str, int], scores: list[float]) -> list[int]:
    """As Unigram cuts `text`. Empty if it can't."""
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for end in range(1, len(text) + 1):
        ways = [
            (best[start][0] + scores[index], [*best[start][1], index])
            for start in range(end)
            if (index := ids.get(text[start:end])) is not None and best[start][0] > -math.inf
        ]
        best.append(max(ways, default=(-math.inf, [])))
    return best[-1][1]
