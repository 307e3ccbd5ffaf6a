"""WordPiece by likelihood: merge the pair whose count is highest over the product of its parts'."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tokenloom.trainers.method import Memory, Request, Vocabulary
from tokenloom.trainers.wordpiece import WORDPIECE, WordPieceKeys, wordpiece_symbols

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


def train_likelihood_wordpiece(words: "Words", request: Request[WordPieceKeys]) -> Vocabulary:
    from tokenloom.trainers.merges import merged_vocabulary
    from tokenloom.trainers.native.likelihood import likeliest_merges

    symbols, longest = wordpiece_symbols(words, request), request.model.max_token_length
    learned = merged_vocabulary(
        symbols,
        request,
        lambda merges, least, allows: likeliest_merges(
            symbols, merges, least, longest, request.report, allows
        ),
    )
    return Vocabulary(learned.tokens, max_word_length=request.model.max_word_length)


LIKELIHOOD_WORDPIECE = replace(
    WORDPIECE,
    name="likelihood_wordpiece",
    train=train_likelihood_wordpiece,
    stock=None,
    memory=Memory(per_byte=120),
)
