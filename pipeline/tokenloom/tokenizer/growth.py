"""Add tokens at the end of a vocabulary: single symbols, and joins of tokens that it has.

New merges rank last, and a new Unigram piece scores just above its parts. So both only join tokens
that the old model gives, and move none of its cuts. The exception is a Unigram in the manner of
SentencePiece, which adds up a whole text's scores in 32 bits: there a new piece must win clearly.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, to_bytes
from tokenloom.tokenizer.model import SCORE_STEP, Merge, Model, best_cut_score, on_score_grid
from tokenloom.tokenizer.pieces import is_unsplit_unigram
from tokenloom.tokenizer.spec import TokenizerSpec

# Too little to outweigh a choice of the old model's, but enough to survive as a 32-bit float.
_JOIN_BONUS = 2**-16
# A clear lead. It varies by piece, or two pieces that overlap in a word would tie.
_LEAST_LEAD, _LEAD_RANGE = 1.0, 4.0
_DECODED_AS_BYTE = re.compile("<0x..>")


class GrowingVocabulary:
    """A model and the tokens added to it so far. It must list every id: see `with_every_id`."""

    def __init__(
        self, spec: TokenizerSpec, allows: Callable[[str], bool] = lambda token: True
    ) -> None:
        self._spec, self._allows, model = spec, allows, spec.model
        self.kind, self.prefix, self.suffix = model.kind, model.prefix, model.suffix
        self.falls_back, self._on_bytes = model.byte_fallback, spec.maps_bytes
        self.old = model.vocabulary
        self.new: dict[str, tuple[int, ...]] = {}
        """Each new token, with the old ids that its text had."""
        self.merges: list[Merge] = []
        self.scores = {t: score for (t, _), score in zip(model.entries, model.scores, strict=False)}
        self.first_id = model.size
        added = (re.escape(text.encode()) for text in spec.added_texts)
        self._added = re.compile(b"|".join(added) or b"(?!)")
        symbols = (score for token, score in self.scores.items() if len(token) == 1)
        self._symbol_score = min(symbols, default=0.0)

    def __contains__(self, token: str) -> bool:
        return token in self.old or token in self.new

    def bare(self, token: str) -> str:
        """The token without the prefix or suffix that marks its place in a word."""
        return token.removeprefix(self.prefix).removesuffix(self.suffix)

    def bytes_of(self, token: str) -> bytes:
        return to_bytes(self.bare(token)) if self._on_bytes else self.bare(token).encode()

    def symbols(self, word: str) -> list[str]:
        """The characters of a pre-token, as the vocabulary would spell each there."""
        marked = [word[0], *(self.prefix + character for character in word[1:])]
        return [*marked[:-1], marked[-1] + self.suffix]

    def joined(self, parts: Sequence[str]) -> str:
        return parts[0] + "".join(part[len(self.prefix) :] for part in parts[1:])

    def can_add(self, token: str) -> bool:
        """Whether it is new and allowed, is decoded as its text, and holds no added token."""
        misread = self.falls_back and _DECODED_AS_BYTE.fullmatch(token)
        unfit = token in self or misread or self._added.search(self.bytes_of(token))
        return not unfit and self._allows(token)

    def add_symbol(self, symbol: str) -> str:
        fallback = [self.old.get(FALLBACK_TOKENS[byte]) for byte in self.bytes_of(symbol)]
        known = self.falls_back and None not in fallback
        before = fallback if known else [self._spec.model.unknown_id]
        self.new[symbol] = tuple(index for index in before if index is not None)
        if self.kind == "Unigram":
            self.scores[symbol] = self._symbol_score
        return symbol

    def join(self, parts: Sequence[str]) -> str:
        """Add the token that these make. A BPE joins two at a time."""
        token = self.joined(parts)
        self.new[token] = self.old_ids(parts)
        if self.kind == "BPE":
            left, right = parts
            self.merges.append((left, right))
        elif self.kind == "Unigram":
            bonus = _JOIN_BONUS * (len(parts) - 1)
            self.scores[token] = sum(self.scores[part] for part in parts) + bonus
        return token

    def old_ids(self, tokens: Iterable[str]) -> tuple[int, ...]:
        each = (self.new[token] if token in self.new else [self.old[token]] for token in tokens)
        return tuple(chain.from_iterable(each))

    def model_knowing(self, symbols: Sequence[str]) -> Model:
        """The old model with these symbols from `first_id` on, so that it can encode any word."""
        scores = dict.fromkeys(symbols, self._symbol_score)
        return self._spec.model.with_tokens(self._numbered(symbols), scores).without_dropout()

    def spec(self) -> TokenizerSpec:
        """The tokenizer with all that was added."""
        grown = self._spec.model.with_tokens(
            self._numbered(self.new), self.new_scores(), self.merges
        )
        return self._spec.replace(model=grown)

    def new_scores(self) -> dict[str, float]:
        """The final scores of a Unigram's new pieces."""
        scores = dict(self.scores)
        if is_unsplit_unigram(self._spec):
            step = SCORE_STEP if on_score_grid(self._spec.model.scores) else 2**-12
            for token in sorted((t for t in self.new if len(t) > 1), key=len):
                lead = _LEAST_LEAD + _LEAD_RANGE * zlib.crc32(token.encode()) / 2**32
                scores[token] = round((best_cut_score(token, scores) + lead) / step) * step
        return {token: scores[token] for token in self.new if token in scores}

    def _numbered(self, tokens: Iterable[str]) -> dict[str, int]:
        return {token: index for index, token in enumerate(tokens, self.first_id)}


def barely_joined(model: Model) -> list[str]:
    """Among a Unigram's last pieces, those that score just above their parts, as added ones do."""
    scores = {text: score for (text, _), score in zip(model.entries, model.scores, strict=False)}

    def is_join(piece: str) -> bool:
        bonuses = (scores[piece] - best_cut_score(piece, scores)) / _JOIN_BONUS
        return 0.5 < bonuses < len(piece) and abs(bonuses - round(bonuses)) < 1e-6

    return list(filter(is_join, list(scores)[-2000:]))
