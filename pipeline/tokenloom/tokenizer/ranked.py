"""BPE as tiktoken and SentencePiece run it: join the two neighbours that make the best token.

No join has crossed the ends of two neighbours, so they are also what BPE makes of that token's text
alone. A list of merges thus gives the same ids on every text if, for each token, the last two parts
of its own text are a merge, and the merges are in the order of the tokens.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from tokenloom.tokenizer.model import Merge


def last_parts(spelling: str, rank_of: Callable[[Merge], int | None]) -> list[str]:
    """BPE on this text alone, stopped before the merge that would make it whole."""
    parts = list(spelling)
    while len(parts) > 2:
        ranks = map(rank_of, pairwise(parts))
        merges = [(rank, at) for at, rank in enumerate(ranks) if rank is not None]
        if not merges:
            break
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def merges_of(best_first: Sequence[str]) -> list[Merge]:
    """The merge that makes each token. A token that no join reaches has none."""
    ranks = {token: rank for rank, token in enumerate(best_first)}
    cuts = (last_parts(token, lambda pair: ranks.get(pair[0] + pair[1])) for token in best_first)
    return [(parts[0], parts[1]) for parts in cuts if len(parts) == 2]
