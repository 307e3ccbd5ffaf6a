"""Pruning a BPE. Only a token that forms no other may go, so every survivor stays reachable."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from tokenloom.tokenizer.legacy import merged
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

Pair = tuple[int, int]


def least_needed_leaves(
    spec: TokenizerSpec, counts: Mapping[int, int], protected: Collection[int], number: int
) -> set[int]:
    """Dropping a leaf costs one token for each of its uses, which pass to its two parts."""
    parts, uses = parts_of(spec), Counter(counts)
    unreachable = set(unreachable_ids(spec))
    formed = Counter(part for pair in parts.values() for part in pair)

    def entry(token: int) -> tuple[int, bool, int]:
        return uses[token], token not in unreachable, -token

    ids = spec["model"]["vocab"].values()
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


def with_ancestors(tokens: Collection[int], parts: Mapping[int, Pair]) -> set[int]:
    """Those tokens, and all that encoding passes through on its way to them."""
    found, waiting = set(), list(tokens)
    while waiting:
        if (token := waiting.pop()) not in found:
            found.add(token)
            waiting += parts.get(token, ())
    return found


def parts_of(spec: TokenizerSpec) -> dict[int, Pair]:
    """The two parts that form each token.

    A vocabulary converted from tiktoken or SentencePiece lists every way to make a token, and only
    one is ever taken. It is the same in any text, so encoding the token alone finds it.
    """
    model, vocab = spec["model"], spec["model"]["vocab"]
    merges = {
        (vocab[left], vocab[right]): (rank, vocab[merged(model, left, right)])
        for rank, (left, right) in enumerate(model["merges"])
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
