"""Choose the tokens that a corpus needs least.

Of a BPE only leaves go: tokens that form no other, so that every survivor stays reachable.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tokenloom.adapt.change import longest_first
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

Pair = tuple[int, int]


@dataclass(frozen=True)
class Preference:
    """What decides beside the counts."""

    first: Sequence[set[int]] = ()
    """Sets of tokens that go in turn, before the rest."""
    prior: Mapping[int, float] = field(default_factory=dict)
    """Between equal counts the lowest goes, and without one the base's own last."""


BY_COUNTS = Preference()


def least_needed(
    spec: TokenizerSpec,
    counts: Mapping[int, int],
    protected: Collection[int],
    number: int,
    preference: Preference = BY_COUNTS,
) -> set[int]:
    """The `number` tokens to drop."""
    if spec.model.kind == "BPE":
        return least_needed_leaves(spec, counts, set(protected), number, preference)
    gone, everything = set[int](), set(range(spec.model.size))
    for some in (*preference.first, everything.difference(protected)):
        if len(gone | some) >= number:
            return least_needed_pieces(
                spec, counts, everything - some, number, gone, preference.prior
            )
        gone |= some
    raise ValueError(f"{number} tokens can't be dropped")


def least_needed_leaves(
    spec: TokenizerSpec,
    counts: Mapping[int, int],
    protected: Collection[int],
    number: int,
    preference: Preference,
) -> set[int]:
    """The `number` leaves to drop. Each costs one token for every use, which pass to its parts."""
    parts, uses = parts_of(spec), Counter(counts)
    unreachable = set(unreachable_ids(spec))
    formed = Counter(part for pair in parts.values() for part in pair)

    first, prior = preference.first, preference.prior

    def entry(token: int) -> tuple[int, int, bool, float, int]:
        turn = next((turn for turn, some in enumerate(first) if token in some), len(first))
        return turn, uses[token], token not in unreachable, prior.get(token, 0), -token

    ids = spec.model.vocabulary.values()
    leaves = [entry(token) for token in ids if not formed[token] and token not in protected]
    heapq.heapify(leaves)
    dropped: set[int] = set()
    while len(dropped) < number:
        token = -heapq.heappop(leaves)[-1]
        dropped.add(token)
        for part in parts.get(token, ()):
            uses[part] += uses[token]
            formed[part] -= 1
            if not formed[part] and part not in protected:
                heapq.heappush(leaves, entry(part))
    return dropped


def least_needed_pieces(
    spec: TokenizerSpec,
    counts: Mapping[int, int],
    protected: Collection[int],
    number: int,
    gone: set[int],
    prior: Mapping[int, float],
) -> set[int]:
    """The `number` pieces to drop: those `gone`, unused ones, and those that save fewest tokens."""
    model, scores = spec.model, spec.model.scores
    spellings = {index: piece for piece, index in model.entries}
    if unigram := model.kind == "Unigram":
        worth = {index: (prior.get(index, 0), scores[index], -index) for index in spellings}
    else:
        spare = set(split_apart_ids(spec))  # such as BERT's [unused0]
        worth = {index: (index not in spare, prior.get(index, 0), -index) for index in spellings}
    candidates = sorted(
        (index for index in spellings.keys() - gone if index not in protected),
        key=worth.__getitem__,
    )
    dropped = gone.union(
        [index for index in candidates if index not in counts][: number - len(gone)]
    )
    if len(dropped) == number:
        return dropped

    uses = Counter(counts)
    left = {piece: index for piece, index in model.vocabulary.items() if index not in dropped}

    def replacement(index: int) -> list[int]:
        piece = spellings[index]
        del left[piece]
        if unigram:
            others = _likeliest(piece, left, scores)
        else:
            found = longest_first(piece, left, model.prefix)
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


def with_ancestors(tokens: Collection[int], parts: Mapping[int, Pair]) -> set[int]:
    """Those tokens, and all that encoding passes through on its way to them."""
    found, waiting = set(), list(tokens)
    while waiting:
        if (token := waiting.pop()) not in found:
            found.add(token)
            waiting += parts.get(token, ())
    return found


def with_descendants(tokens: Collection[int], parts: Mapping[int, Pair]) -> set[int]:
    """Those tokens, and all that encoding reaches only through them."""
    found = set(tokens)
    while more := {t for t, pair in parts.items() if t not in found and not found.isdisjoint(pair)}:
        found |= more
    return found


def parts_of(spec: TokenizerSpec) -> dict[int, Pair]:
    """The two parts that form each token.

    A vocabulary converted from tiktoken or SentencePiece lists every way to make a token, and only
    one is ever taken. It is the same in any text, so encoding the token alone finds it.
    """
    model, vocab = spec.model, spec.model.vocabulary
    merges = {
        (vocab[left], vocab[right]): (rank, vocab[model.merged(left, right)])
        for rank, (left, right) in enumerate(model.merges)
    }
    parts = {token: pair for pair, (_, token) in merges.items() if token not in pair}
    ways = Counter(token for _, token in merges.values())

    def symbols(token: int) -> list[int]:
        found, waiting = [], [token]
        while waiting:
            if (top := waiting.pop()) in parts:
                waiting += reversed(parts[top])
            else:
                found.append(top)
        return found

    for token in [token for token in parts if ways[token] > 1]:
        word = symbols(token)
        while len(word) > 2 and (
            options := [
                (merges[pair], at) for at, pair in enumerate(pairwise(word)) if pair in merges
            ]
        ):
            (_, made), at = min(options)
            word[at : at + 2] = [made]
        if len(word) == 2 and (word[0], word[1]) in merges:
            parts[token] = word[0], word[1]
    return parts


def _likeliest(text: str, ids: Mapping[str, int], scores: list[float]) -> list[int]:
    """Cut `text` as Unigram does. Empty if it can't."""
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for end in range(1, len(text) + 1):
        ways = [
            (best[start][0] + scores[index], [*best[start][1], index])
            for start in range(end)
            if (index := ids.get(text[start:end])) is not None and best[start][0] > -math.inf
        ]
        best.append(max(ways, default=(-math.inf, [])))
    return best[-1][1]
