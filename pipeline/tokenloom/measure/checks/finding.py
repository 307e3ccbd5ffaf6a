"""What a check reports, and how it quotes tokens without giving a secret away."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import Literal

from tokenloom.errors import listed
from tokenloom.tokenizer.spec import Token

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

NAMES = (
    *("unloadable", "broken-merges", "colliding-ids", "moved-ids", "duplicate-tokens", "id-gaps"),
    *("post-processor-ids", "saved-truncation", "saved-padding", "saved-dropout"),
    *("encoding-fails", "missing-bytes", "unknown-characters", "lossy-round-trip"),
    *("unreachable-tokens", "loader-mismatch", "pad-is-eos", "double-bos", "broken-template"),
    *("empty-assistant-mask", "split-template-markers", "embedding-too-small", "embedding-padded"),
    *("embedding-shape", "stop-ids", "model-special-ids", "secret-like-tokens"),
    *("boilerplate-tokens", "unseen-tokens", "under-trained-tokens", "eos-after-prompts"),
    *("foreign-shards", "damaged-shards", "stray-shards", "changed-ids"),
)
"""Users' CI matches on these, so none is ever renamed."""
_LONGEST = 70
_SHOWN_OF_A_SECRET = 4

_KNOWN_FORMS = re.compile(
    rb"(?:AKIA|ASIA)[A-Z0-9]{12,}|AIza[\w-]{12,}|eyJ[\w-]{16,}"
    rb"|(?:gh[opsu]_|glpat-|xox[abps]-|\b[sr]k[-_]|\bhf_)(?=[\w-]*[A-Z\d])[\w-]{16,}"
    rb"|\w[\w.+-]{0,64}@[\w-]{2,64}\.[a-z]{2,}"
)
_RUN = re.compile(rb"[A-Za-z0-9]{16,}")
_LETTER_BESIDE_DIGIT = re.compile(rb"(?=[a-z]\d|\d[a-z])")
_COUNTING = b"01234567890123456789 abcdefghijklmnopqrstuvwxyz"
# How often English uses a to z, in a thousand letters.
_PER_THOUSAND = "82 15 28 43 127 22 20 61 70 2 8 40 24 67 75 19 1 60 63 91 28 10 24 2 20 1"
_ENGLISH_ODDS = {
    ord(letter): math.log(int(share) * 26 / 1000)
    for letter, share in zip(ascii_lowercase, _PER_THOUSAND.split(), strict=True)
}


@dataclass(frozen=True)
class Listed:
    """A token that a finding is about."""

    id: int
    text: str
    """Part of a character is written `\\xe4`. Of a secret there is only the start."""
    probability: float | None = None
    """The model's best chance of repeating it, if it was tried as an under-trained token."""
    confirmed: bool | None = None


@dataclass(frozen=True)
class Finding:
    """One fault of a tokenizer or model folder."""

    name: str
    severity: Severity
    message: str
    example: str
    remedy: str
    subject: str = ""
    """Tells apart findings of one name. Another tokenizer with this fault has the same one."""
    tokens: Sequence[Listed] = ()
    """All the tokens that it is about, where the example shows the first few."""


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Errors first, then warnings and notes."""
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), NAMES.index(f.name)))


def quote(text: str) -> str:
    """The text in quotes, shortened, with a Python escape for each unprintable character."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_LONGEST])
    return f'"{shown}…"' if len(text) > _LONGEST else f'"{shown}"'


class TokenLabels:
    """Writes the tokens of one vocabulary for messages."""

    def __init__(self, tokens: Mapping[int, Token]) -> None:
        self.tokens = tokens

    @cached_property
    def secrets(self) -> list[int]:
        return secret_ids(self.tokens)

    @cached_property
    def _secret_text(self) -> bytes:
        return b"\xff".join(self.tokens[index].data for index in self.secrets)

    def text(self, index: int) -> str:
        """A token's text, with `\\xe4` for part of a character. A secret is cut short."""
        if index not in self.tokens:
            return ""
        data = self.tokens[index].data
        text = data.decode(errors="backslashreplace")
        if len(data.strip()) > _SHOWN_OF_A_SECRET + 1 and data.strip() in self._secret_text:
            return text[:_SHOWN_OF_A_SECRET] + "…"
        return text

    def one(self, index: int) -> str:
        """A token in quotes, with its id."""
        return f"{quote(self.text(index))} ({index})" if index in self.tokens else f"id {index}"

    def some(self, ids: Sequence[int], limit: int = 6) -> str:
        return listed(list(map(self.one, ids)), limit)

    def records(self, ids: Iterable[int]) -> tuple[Listed, ...]:
        """These tokens, for `Finding.tokens`."""
        return tuple(Listed(index, self.text(index)) for index in ids)

    def cut(self, ids: Iterable[int]) -> str:
        """An encoded text, with bars between its tokens."""
        return quote("|".join(map(self.text, ids)))


def secret_ids(tokens: Mapping[int, Token]) -> list[int]:
    """The tokens that look like a key, a hash, an account number or a mail address.

    The longest comes first, and a piece of a longer one is left out.
    """
    texts = {i: token.data for i, token in tokens.items() if token.kind != "special"}
    found = [i for i, data in texts.items() if len(data) > 6 and _KNOWN_FORMS.search(data)]
    runs = [(i, run.lower()) for i, data in texts.items() for run in _RUN.findall(data)]
    if odd := [(i, run) for i, run in runs if _unlike_a_word(run)]:
        holders = defaultdict(list)
        for text in {data.strip().lower() for data in texts.values() if data.isascii()}:
            for triple in _triples(text):
                holders[triple].append(text)
        found += [i for i, run in odd if not run.isalpha() or _unlike_the_others(run, holders)]
    whole: list[int] = []
    for index in sorted(set(found), key=lambda index: (-len(texts[index]), index)):
        if not any(texts[index] in texts[longer] for longer in whole):
            whole.append(index)
    return whole


def _unlike_a_word(run: bytes) -> bool:
    if len(set(run)) < 7 or any(run[at : at + 6] in _COUNTING for at in range(len(run) - 5)):
        return False
    if run.isdigit() or len(_LETTER_BESIDE_DIGIT.findall(run)) >= 4:
        return True
    return sum(_ENGLISH_ODDS.get(letter, 0) for letter in run) < 0


def _unlike_the_others(run: bytes, holders: Mapping[bytes, list[bytes]]) -> bool:
    """Whether its letter triples are rare. A word shares them with unrelated tokens."""
    triples = _triples(run)
    alone = sum(all(text in run or run in text for text in holders[each]) for each in triples)
    return alone >= 0.3 * len(triples)


def _triples(text: bytes) -> set[bytes]:
    return {text[at : at + 3] for at in range(len(text) - 2)}
