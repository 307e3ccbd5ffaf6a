"""Unigram: prune a large set of pieces to those that make the words likeliest."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.runtime.budget import MB
from tokenloom.tokenizer.model import SCORE_STEP, best_cut_score
from tokenloom.trainers.method import Memory, Method, Request, StockTrainer, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


@dataclass(frozen=True)
class UnigramKeys(ModelConfig):
    round_scores: bool = key(
        False,
        "for unigram and pathpiece, round scores to sixteenths, which 32-bit runtimes add exactly",
    )


def train_unigram(words: "Words", request: Request[UnigramKeys]) -> Vocabulary:
    if request.engine == "native":
        from tokenloom.trainers.sparse_unigram import train_sparse_unigram

        learned = train_sparse_unigram(words, request, UNIGRAM.seed_factor)
    else:
        from tokenloom.trainers.replay import train_stock_unigram

        learned = train_stock_unigram(words, request)
    return rounded(learned, request.model)


def rounded(learned: Vocabulary, keys: UnigramKeys) -> Vocabulary:
    """Each piece stays above the best way to spell it in others."""
    if not keys.round_scores:
        return learned
    scores: dict[str, float] = {}
    for piece in sorted(learned.scores, key=len):
        nearest = round(learned.scores[piece] / SCORE_STEP) * SCORE_STEP
        scores[piece] = max(nearest, best_cut_score(piece, scores) + SCORE_STEP)
    return replace(learned, scores=scores)


UNIGRAM: Method[UnigramKeys] = Method(
    "unigram",
    train_unigram,
    UnigramKeys,
    stored_as="Unigram",
    stock=StockTrainer(Memory(400, 200), quick_below=1 * MB, auto_coverage=False),
    seed_factor=2,
)
