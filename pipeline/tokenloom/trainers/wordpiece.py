"""WordPiece as `tokenizers` trains it: the tokens of a BPE whose continuations are marked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.trainers.bpe import BPE, train_bpe
from tokenloom.trainers.method import Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


@dataclass(frozen=True)
class WordPieceKeys(ModelConfig):
    max_word_length: int = key(
        100, "for wordpiece, a word of more characters is one unknown token", low=1, high=4096
    )


def train_wordpiece(words: "Words", request: Request[WordPieceKeys]) -> Vocabulary:
    longest = request.model.max_word_length
    return Vocabulary(train_bpe(words, request).tokens, max_word_length=longest)


WORDPIECE = Method(
    "wordpiece",
    train_wordpiece,
    WordPieceKeys,
    stored_as="WordPiece",
    only_alphabet="chars",
    stock=BPE.stock,
    loss=lambda keys: (
        "WordPiece makes one unknown token of a word with an unseen character, or with over "
        f"{keys.max_word_length} characters (model.max_word_length)."
    ),
)
