"""Whether a runtime that ranks tokens, not pairs, merges as `tokenizers` does.

tiktoken and llama.cpp's `llama` model join any two neighbours that spell a token, the best token
first. No merge has crossed the ends of two neighbours, so they are also what BPE makes of that
token's text alone. The two ways thus agree on every text if, for each token, the last two parts of
its own text are a merge, and tokens rank as those merges do.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tokenloom.export.verdict import TRAIN_THE_DEFAULT, Refusal

Pair = tuple[str, str]


@dataclass(frozen=True)
class Derivations:
    ranks: dict[str, int]
    """For each token that merges build, the rank of the last of them."""
    unmerged: list[str]
    """Tokens whose text stays in two parts."""
    scattered: list[str]
    """Tokens whose text stays in three or more."""

    @property
    def unreachable(self) -> list[str]:
        return self.unmerged + self.scattered


def require_plain_bpe(model: Mapping[str, Any], runtime: str) -> None:
    if model["type"] != "BPE":
        raise Refusal(
            f"{runtime} has no {model['type']} model that cuts text as this one does.",
            TRAIN_THE_DEFAULT,
        )
    if len(set(model["vocab"].values())) < len(model["vocab"]):
        raise Refusal(f"Tokens share an id, and in {runtime} none can.", "Give each its own.")
    if model["dropout"]:
        raise Refusal(f"{runtime} has no BPE dropout.", "Export the tokenizer without dropout.")
    if model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
        raise Refusal(f"{runtime}'s BPE can't mark a token's place in its word.", TRAIN_THE_DEFAULT)


def merge_ranks(model: Mapping[str, Any]) -> dict[Pair, int]:
    return {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}


def derive(spellings: Iterable[str], ranks: Mapping[Pair, int]) -> Derivations:
    found = Derivations({}, [], [])
    for spelling in spellings:
        match _last_parts(spelling, ranks):
            case [left, right] if (left, right) in ranks:
                found.ranks[spelling] = ranks[left, right]
            case [_, _]:
                found.unmerged.append(spelling)
            case [_, _, *_]:
                found.scattered.append(spelling)
    return found


def _last_parts(spelling: str, ranks: Mapping[Pair, int]) -> list[str]:
    """BPE on this text alone, stopped before the merge that would make it whole."""
    parts = list(spelling)
    while len(parts) > 2:
        merges = [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not merges:
            break
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
