"""Feed counts to `tokenizers`, whose trainers take only text, by writing each word out so often.

Each symbol is written as one stand-in character, in the same order. So ties fall as they would on
the real text, and neither a `##` prefix nor a NUL reaches the trainer.
"""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.method import LONGEST_PIECE, Request, Vocabulary, fill_slots
from tokenloom.trainers.symbols import Symbols, fixed_tokens, spelling_characters, to_symbols

_FIRST, _SURROGATES = 0x100, range(0xD800, 0xE000)
_CHUNK = 16_384
# The trainer sums in an order that changes from run to run, which shows in the last digits.
_SCORE_DIGITS = 3
# It gives the characters that it pruned the lowest score plus this much each, in any order.
_PRUNED_STEP = 0.0001


def stand_ins(ids: np.ndarray) -> str:
    points = ids.astype("<u4") + _FIRST
    points[points >= _SURROGATES.start] += len(_SURROGATES)
    return points.tobytes().decode("utf-32-le")


def stand_in_alphabet(symbols: Symbols) -> list[str]:
    return list(stand_ins(np.arange(len(symbols.alphabet))))


def over_words(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
    return tokenizer


def replay(symbols: Symbols) -> Iterator[str]:
    """The text that the counts stand for."""
    _refuse_overflow(symbols)
    return _chunks(symbols)


def _words(symbols: Symbols) -> Iterator[str]:
    text = stand_ins(symbols.ids)
    return (text[start:end] for start, end in pairwise(symbols.offsets.tolist()))


def _chunks(symbols: Symbols) -> Iterator[str]:
    pending, size = [], 0
    for word, count in zip(_words(symbols), symbols.counts.tolist(), strict=True):
        while count:
            copies = min(count, _CHUNK // len(word) + 1)
            pending.append(f"{word} " * copies)
            size, count = size + len(pending[-1]), count - copies
            if size >= _CHUNK:
                yield "".join(pending)
                pending, size = [], 0
    yield "".join(pending)


def _refuse_overflow(symbols: Symbols) -> None:
    # No pair occurs more often than its commonest symbol.
    weights = np.repeat(symbols.counts.astype(np.float64), np.diff(symbols.offsets))
    if np.bincount(symbols.ids, weights).max(initial=0) >= 2**31:
        raise UserError(
            "The corpus is too large for tokenizers, whose counts overflow at 2³¹. "
            "Use engine=native with model=bpe, or set corpus.max_bytes."
        )


def learn_merges(
    symbols: Symbols, *, merges: int, min_frequency: int, max_token_length: int | None
) -> list[tuple[int, int]]:
    """Pairs of ids, where merge k makes the id after the alphabet's and the k before it."""
    if max_token_length == 1 or not len(symbols.ids):
        return []
    alphabet = stand_in_alphabet(symbols)
    # The trainer's limit is one that no token reaches, and it doesn't apply to the first pairs.
    limit = (max_token_length or 2**31) + 1
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + merges,
        initial_alphabet=alphabet,
        min_frequency=min_frequency,
        show_progress=False,
        max_token_length=limit,
    )
    tokenizer = over_words(models.BPE())
    tokenizer.train_from_iterator(replay(symbols), trainer)
    ids = {char: index for index, char in enumerate(alphabet)}
    pairs = []
    for left, right in TokenizerSpec.from_backend(tokenizer).model.merges:
        pairs.append((ids[left], ids[right]))
        ids.setdefault(left + right, len(alphabet) + len(pairs) - 1)
    return pairs


def bpe_model(symbols: Symbols, pairs: list[tuple[int, int]]) -> models.BPE:
    """Over stand-ins. Merge k makes the id after the alphabet's and the k before it."""
    texts = stand_in_alphabet(symbols)
    for left, right in pairs:
        texts.append(texts[left] + texts[right])
    return models.BPE(
        {text: index for index, text in enumerate(texts)},
        [(texts[left], texts[right]) for left, right in pairs],
    )


def encoded(
    model: models.Model, symbols: Symbols
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Some words at a time: the ids that a model over stand-ins gives, and how many each word."""
    tokenizer = over_words(model)
    edges = np.searchsorted(symbols.offsets, np.arange(0, len(symbols.ids), 16 * _CHUNK)).tolist()
    for first, last in pairwise(sorted({*edges, len(symbols.counts)})):
        offsets = symbols.offsets[first : last + 1]
        text = stand_ins(symbols.ids[offsets[0] : offsets[-1]])
        words = [text[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]
        cut = [encoding.ids for encoding in tokenizer.encode_batch_fast(words)]
        ids, lengths = (
            np.fromiter(chain.from_iterable(cut), np.int32),
            np.fromiter(map(len, cut), int),
        )
        yield slice(first, last), ids, lengths


def real_uses(model: models.Model, symbols: Symbols) -> np.ndarray:
    """How often each id of a model over stand-ins occurs in the encoded corpus, unmixed."""
    counts = symbols.counts if symbols.real_counts is None else symbols.real_counts
    uses = np.zeros(over_words(model).get_vocab_size(), np.int64)
    for rows, ids, lengths in encoded(model, symbols):
        np.add.at(uses, ids, np.repeat(counts[rows], lengths))
    return uses


def train_stock_unigram(words: Words, request: Request[ModelConfig]) -> Vocabulary:
    symbols = to_symbols(words, request, spelling_characters(request))
    fixed = fixed_tokens(request, symbols.alphabet)
    real = dict(zip(map(ord, stand_in_alphabet(symbols)), symbols.alphabet, strict=True))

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
    alphabet = stand_in_alphabet(symbols)
    trainer = trainers.UnigramTrainer(
        vocab_size=size + 1,  # at exactly the alphabet's size it would not stop
        initial_alphabet=alphabet,
        max_piece_length=request.model.max_token_length or LONGEST_PIECE,
        show_progress=False,
    )
    tokenizer = over_words(models.Unigram())
    tokenizer.train_from_iterator(replay(symbols), trainer)
    model = TokenizerSpec.from_backend(tokenizer).model
    scores = dict(zip(model.vocabulary, model.scores, strict=True))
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
    uses = real_uses(models.Unigram(pieces), symbols)
    return [
        row for row, times in zip(pieces, uses, strict=True) if times >= least or len(row[0]) == 1
    ]
