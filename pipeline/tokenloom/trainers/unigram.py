"""Unigram: prune a large set of pieces to those that make the words likeliest."""

from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.runtime.budget import MB
from tokenloom.trainers.method import Memory, Method, Request, StockTrainer, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


def train_unigram(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    if request.engine == "native":
        from tokenloom.trainers.sparse_unigram import train_sparse_unigram

        return train_sparse_unigram(words, request, UNIGRAM.seed_factor)
    from tokenloom.trainers.replay import train_stock_unigram

    return train_stock_unigram(words, request)


UNIGRAM: Method[ModelConfig] = Method(
    "unigram",
    train_unigram,
    ModelConfig,
    stored_as="Unigram",
    stock=StockTrainer(Memory(400, 200), quick_below=1 * MB, auto_coverage=False),
    seed_factor=2,
)
