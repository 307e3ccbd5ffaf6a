"""Texts and tokens as messages quote them: legible, short, and never a whole secret."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tokenloom.measure.checks.secrets import secret_ids
from tokenloom.tokenizer.spec import Token

_LONGEST = 70
_SHOWN_OF_A_SECRET = 4


def quote(text: str) -> str:
    """In quotes, with whatever can't be seen written as Python escapes it."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_LONGEST])
    return f'"{shown}{"…" * (len(text) > _LONGEST)}"'


def listing(items: Sequence[str], limit: int = 6) -> str:
    more = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {more:,} more" if more > 0 else "")


def so_many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Labels:
    def __init__(self, tokens: Mapping[int, Token]) -> None:
        self.tokens = tokens

    @cached_property
    def secrets(self) -> list[int]:
        return secret_ids(self.tokens)

    @cached_property
    def _secret_text(self) -> bytes:
        return b"\xff".join(self.tokens[index].data for index in self.secrets)

    def text(self, index: int) -> str:
        """Part of a character is written `\\xe4`. A secret, and each long piece of one, is cut."""
        if index not in self.tokens:
            return ""
        data = self.tokens[index].data
        text = data.decode(errors="backslashreplace")
        if len(data.strip()) > _SHOWN_OF_A_SECRET + 1 and data.strip() in self._secret_text:
            return text[:_SHOWN_OF_A_SECRET] + "…"
        return text

    def one(self, index: int) -> str:
        return f"{quote(self.text(index))} ({index})" if index in self.tokens else f"id {index}"

    def some(self, ids: Sequence[int], limit: int = 6) -> str:
        more = len(ids) - limit
        return ", ".join(map(self.one, ids[:limit])) + (f" and {more:,} more" if more > 0 else "")

    def cut(self, ids: Iterable[int]) -> str:
        """An encoded text, with bars between its tokens."""
        return quote("|".join(map(self.text, ids)))
