"""WordPiece as `tokenizers` trains it: the tokens of a BPE whose continuations are marked."""

from tokenloom.counts.words import Words
from tokenloom.trainers.bpe import train_bpe
from tokenloom.trainers.request import Request, Vocabulary


def train_wordpiece(words: Words, request: Request) -> Vocabulary:
    return Vocabulary(train_bpe(words, request).tokens)
