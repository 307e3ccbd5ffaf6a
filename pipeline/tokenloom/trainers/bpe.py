"""BPE, on bytes or characters: merge the commonest pair of tokens, again and again."""

from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.trainers.method import Memory, Method, Request, StockTrainer, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


def train_bpe(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    from tokenloom.trainers.merges import alphabet_for, learn_bpe

    return learn_bpe(alphabet_for(words, request), request)


BPE = Method("bpe", train_bpe, ModelConfig, stock=StockTrainer(Memory(400, 110)))
