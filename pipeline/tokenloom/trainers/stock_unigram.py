"""Unigram by `tokenizers`' trainer, made exact in size and the same on every run."""

import json

from tokenizers import models, trainers

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.trainers import replay
from tokenloom.trainers.method import LONGEST_PIECE, Request, Vocabulary, fill_slots
from tokenloom.trainers.symbols import Symbols, fixed_tokens, spelling_characters, to_symbols

# The trainer sums in an order that changes from run to run, which shows in the last digits.
_SCORE_DIGITS = 3
# It gives the characters that it pruned the lowest score plus this much each, in any order.
_PRUNED_STEP = 0.0001


def train_stock_unigram(words: Words, request: Request[ModelConfig]) -> Vocabulary:
    symbols = to_symbols(words, request, spelling_characters(request))
    fixed = fixed_tokens(request, symbols.alphabet)
    real = dict(zip(map(ord, replay.stand_in_alphabet(symbols)), symbols.alphabet, strict=True))

    def attempt(size: int) -> tuple[Vocabulary, bool]:
        wanted = size - len(fixed) + len(symbols.alphabet)
        pieces = _learn(symbols, request, wanted)
        scores = {
            piece.translate(real): score for piece, score in _frequent(pieces, symbols, request)
        }
        learned = [piece for piece in scores if len(piece) > 1 and piece not in request.added]
        kept = {*symbols.alphabet, *learned[: request.slots - len(fixed)]}
        scores = {piece: score for piece, score in scores.items() if piece in kept}
        tokens = [token for token in fixed if token not in scores]
        tokens += [piece for piece in scores if piece not in request.added]
        return Vocabulary(tokens, scores=scores), len(pieces) >= wanted

    return fill_slots(request.slots, attempt)


def _learn(symbols: Symbols, request: Request[ModelConfig], size: int) -> list[tuple[str, float]]:
    """Pieces over stand-ins with their scores, the likeliest first."""
    alphabet = replay.stand_in_alphabet(symbols)
    trainer = trainers.UnigramTrainer(
        vocab_size=size + 1,  # at exactly the alphabet's size it would not stop
        initial_alphabet=alphabet,
        max_piece_length=request.model.max_token_length or LONGEST_PIECE,
        show_progress=False,
    )
    tokenizer = replay.over_words(models.Unigram())
    tokenizer.train_from_iterator(replay.replay(symbols), trainer)
    scores = dict(json.loads(tokenizer.to_str())["model"]["vocab"])
    lowest = min(scores.values())
    for char in alphabet:
        if scores[char] <= lowest + _PRUNED_STEP * len(alphabet):
            scores[char] = lowest
    rounded = [(piece, round(score, _SCORE_DIGITS) + 0.0) for piece, score in scores.items()]
    return sorted(rounded, key=lambda row: (-row[1], row[0]))


def _frequent(
    pieces: list[tuple[str, float]], symbols: Symbols, request: Request[ModelConfig]
) -> list[tuple[str, float]]:
    least = request.model.min_frequency
    if least <= 1:
        return pieces
    uses = replay.real_uses(models.Unigram(pieces), symbols)
    return [
        row for row, times in zip(pieces, uses, strict=True) if times >= least or len(row[0]) == 1
    ]
