"""What a learned token may be: the patterns of `ban`, and the limits under `model`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import LimitsConfig
from tokenloom.corpus.drop import check_pattern, matching
from tokenloom.errors import UserError
from tokenloom.tokenizer.layout import AS_COUNTED, Layout, layout_of
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.terms import read_terms

_ASCII = [chr(point) for point in range(128)]
_CONTINUING = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Ban:
    """Patterns that are searched for in a token's text, where part of a character is U+FFFD."""

    patterns: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def matches(self, texts: Sequence[str]) -> np.ndarray:
        return matching(pa.array(texts, pa.large_string()), self.patterns)

    def spare(self, texts: Iterable[str], what: str, remedy: str = "Narrow the pattern.") -> None:
        """Refuse a pattern that matches one of these texts, which must have tokens."""
        needed = list(texts) if self else []
        for text in compress(needed, self.matches(needed)):
            pattern = next(each for each in self.patterns if Ban((each,)).matches([text])[0])
            raise UserError(f"ban has '{pattern}', which matches {text!r}, {what}.\n{remedy}")

    def spare_alphabet(self, characters: Iterable[str] = _ASCII) -> None:
        remedy = "A pattern must need two characters or more, as [0-9]{2} does."
        self.spare(characters, "a token of the alphabet", remedy)

    def spare_terms(self, terms: Collection[str]) -> None:
        forms = [*terms, *(f" {term}" for term in terms)]
        self.spare(forms, "which words or word_sets asks for", "Keep one of them.")


def read_ban(value: str | tuple[str, ...] | None) -> Ban:
    patterns = read_terms(value, "ban", noun="pattern")
    for pattern in patterns:
        check_pattern(pattern, "ban")
    return Ban(patterns)


@dataclass(frozen=True)
class Limits:
    """Judges tokens by their spelling in a vocabulary of this layout."""

    keys: LimitsConfig = field(default_factory=LimitsConfig)
    ban: Ban = field(default_factory=Ban)
    layout: Layout = AS_COUNTED
    _judged: dict[str, bool] = field(default_factory=dict, repr=False, compare=False)

    def allowed(self, tokens: Sequence[str]) -> list[bool]:
        """Judge many at once where you can: each call compiles the patterns anew."""
        if not (self.ban or self.keys.max_token_characters):
            return [True] * len(tokens)
        if new := [token for token in tokens if token not in self._judged]:
            data = list(map(self.layout.bytes_of, new))
            banned = self.ban.matches([each.decode(errors="replace") for each in data])
            most = self.keys.max_token_characters
            for token, each, is_banned in zip(new, data, banned, strict=True):
                self._judged[token] = not (is_banned or (most and characters_in(each) > most))
        return [self._judged[token] for token in tokens]

    def allows(self, token: str) -> bool:
        return self.allowed([token])[0]

    @property
    def for_terms(self) -> "Limits":
        """The user's own terms, and their helpers, keep only to the ban."""
        return Limits(ban=self.ban, layout=self.layout)


def banned_ids(spec: TokenizerSpec, ban: Ban) -> dict[int, str]:
    """The tokens of a finished tokenizer that match, with their texts. A lone byte has no text."""
    if not ban:
        return {}
    layout, texts = layout_of(spec), {}
    for index, token in spec.tokens.items():
        data = layout.bytes_of(token.spelling) if token.kind == "piece" else token.data
        if len(data) > 1 or data.isascii():
            texts[index] = data.decode(errors="replace")
    return dict(compress(texts.items(), ban.matches(list(texts.values()))))


NO_LIMITS = Limits()


def characters_in(data: bytes) -> int:
    """Part of a character, at either end, counts as one."""
    return len(data[1:].translate(None, _CONTINUING)) + bool(data)


def named_limits(keys: LimitsConfig, ban: object) -> str:
    """For a message on too few tokens: the limits that are set, as " within ban and …"."""
    names = ["ban"] if ban else []
    names += [f"model.{name}" for name in vars(LimitsConfig()) if getattr(keys, name)]
    return f" within {' and '.join(names)}" if names else ""
