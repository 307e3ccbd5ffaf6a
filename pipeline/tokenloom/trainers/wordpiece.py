"""WordPiece as `tokenizers` trains it: the tokens of a BPE whose continuations are marked."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig, key
from tokenloom.tokenizer.steps import pretokens, word_splitter
from tokenloom.trainers.bpe import BPE
from tokenloom.trainers.method import Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words
    from tokenloom.trainers.symbols import Symbols


@dataclass(frozen=True)
class WordPieceKeys(ModelConfig):
    max_word_length: int = key(
        100, "for wordpiece, a word of more characters is one unknown token", low=1, high=4096
    )
    both_forms: bool = key(
        True, "for wordpiece, have each letter both as a word's start and, with ##, as its rest"
    )


def train_wordpiece(words: "Words", request: Request[WordPieceKeys]) -> Vocabulary:
    from tokenloom.trainers.merges import learn_bpe

    tokens = learn_bpe(wordpiece_symbols(words, request), request).tokens
    return Vocabulary(tokens, max_word_length=request.model.max_word_length)


def wordpiece_symbols(words: "Words", request: Request[WordPieceKeys]) -> "Symbols":
    from tokenloom.trainers.merges import alphabet_for

    symbols = alphabet_for(words, request)
    if not request.model.both_forms:
        return symbols
    return replace(symbols, alphabet=symbols.alphabet + _rests(symbols.alphabet, request))


def _rests(alphabet: list[str], request: Request[WordPieceKeys]) -> list[str]:
    """The ## forms that the corpus never showed. None for what the split always sets apart."""
    normalizers = request.running_text.pipeline.normalizers if request.running_text else ()
    splitter = word_splitter(normalizers, request.layout.splits)
    prefix, known = request.layout.continuation_prefix, set(alphabet)
    return [
        prefix + char
        for char in alphabet
        if len(char) == 1
        and prefix + char not in known
        and any(
            char in piece[1:]
            for before in (char, "a", "1", ".", " ")
            for piece in pretokens(splitter, before + char)
        )
    ]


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
