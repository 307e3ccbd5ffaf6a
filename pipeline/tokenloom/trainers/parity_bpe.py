"""Parity-aware BPE (arXiv 2508.04796): each merge goes to the language that is served worst."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.errors import UserError, listed, suggest
from tokenloom.trainers.method import Memory, Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


@dataclass(frozen=True)
class ParityKeys(ModelConfig):
    parallel: str | None = key(
        None, "for parity_bpe, a folder with a translation of one text for each group, as GROUP.txt"
    )
    ratios: dict[str, float] = key(
        dict,
        "for parity_bpe without parallel, the bytes per token to aim for in each group, "
        "relative to one another",
        low=0.001,
    )
    pooled_merges: int = key(0, "for parity_bpe, how many merges go first by plain BPE", low=0)
    window: int = key(
        0,
        "for parity_bpe, over so many merges no language gets more than window_alpha even shares",
        low=0,
        high=10_000,
    )
    window_alpha: float = key(
        2.0, "for parity_bpe, the even shares of a window that one language may get", low=1
    )


def train_parity_bpe(words: "Words", request: Request[ParityKeys]) -> Vocabulary:
    from tokenloom.trainers.parity_turns import merge_in_turns

    return merge_in_turns(words, request)


def _translations(keys: ParityKeys) -> dict[str, list[str]]:
    from tokenloom.corpus.parallel import read_parallel

    return read_parallel(keys.parallel, "model.parallel").lines if keys.parallel else {}


def _check(keys: ParityKeys, groups: Collection[str] | None) -> list[str]:
    if bool(keys.parallel) == bool(keys.ratios):
        raise UserError(
            "parity_bpe measures the languages on model.parallel, a folder of LANG.txt files, or "
            "by model.ratios. Give one of them."
        )
    named = {*_translations(keys), *keys.ratios}
    if groups is None:
        return []
    if strangers := [name for name in keys.ratios if name not in groups]:
        raise UserError(
            f"model.ratios names {strangers[0]}, which is not a group with text. "
            f"{suggest(strangers[0], groups)}"
        )
    if len(named & set(groups)) < 2:
        raise UserError(
            f"parity_bpe needs two groups named as the languages are ({_names(named)}), and the "
            f"corpus's groups are named: {_names(groups)}. Set corpus.group_by or corpus.sources."
        )
    notes = []
    if unmeasured := set(groups) - named:
        notes.append(f"Merges went to {_names(unmeasured)} by share of the text, not by parity.")
    if untrained := named - set(groups):
        notes.append(f"model.parallel has {_names(untrained)}, but the corpus has no such group.")
    return notes


def _names(groups: Collection[str]) -> str:
    return listed(sorted(groups), 12, rest=", …")


PARITY_BPE = Method(
    "parity_bpe",
    train_parity_bpe,
    ParityKeys,
    parallel_text=_translations,
    check=_check,
    memory=Memory(100, 40),
)
