"""Reads a regular expression, in the dialect of `tokenizers`, as a graph of choices.

It reads alternatives, groups, greedy and lazy repeats, possessive repeats of one character,
lookahead, `$`, and `(?i:…)` on ASCII. What a character class holds is left to `tokenizers`.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

MOST_REPEATS = 64

_ESCAPE = r"\\(?:[pP]\{\^?\w+\}|x\{\w+\}|x[0-7][0-9a-fA-F]|u\w{4}|[sSdDwWhHrntfv]|[^a-zA-Z0-9])"
_CLASS = r"\[(?:\\.|[^\\\[\]]|\[(?:\\.|[^\\\[\]])+\])+\]"
_REPEAT = r"[?*+][?+]?|\{\d+\}|\{(?:\d+,\d*|,\d+)\}\??"
_TOKEN = re.compile(
    rf"{_CLASS}|{_ESCAPE}|[^\\\[\](){{}}|?*+^]|\\z|\((?:\?i:|\?[:!=]|(?![?*]))|{_REPEAT}|[)|]",
    re.DOTALL,
)
_REPEATS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_ENDS = {"$": r"[^\n]", r"\z": r"[\s\S]"}  # what must not follow
# Without case, each of these also matches one character, such as ß or a ligature.
_FOLDED_PAIRS = {"ss", "st", "ff", "fi", "fl"}


class NotNative(Exception):
    """A part of a tokenizer that only the `tokenizers` library can run. Its argument says which."""


class Node:
    def choose(self, viable: Set[Character]) -> Node | None:
        """What the matcher ends up doing here: take a Character, reach MATCH, or fail.

        `viable` has the Characters that fit the next character and lead to a match after it.
        """
        return self


MATCH = Node()


@dataclass(eq=False)
class Character(Node):
    expression: str
    then: Node

    def choose(self, viable: Set[Character]) -> Node | None:
        return self if self in viable else None


@dataclass(eq=False)
class _Either(Node):
    options: list[Node]

    def choose(self, viable: Set[Character]) -> Node | None:
        return next(filter(None, (option.choose(viable) for option in self.options)), None)


@dataclass(eq=False)
class _Unless(Node):
    ahead: Node
    then: Node

    def choose(self, viable: Set[Character]) -> Node | None:
        return None if self.ahead.choose(viable) else self.then.choose(viable)


class _Part(NamedTuple):
    """A part of a pattern. Given the node that follows it, `build` makes its nodes."""

    build: Callable[[Node], Node]
    may_be_empty: bool
    is_character: bool = False


class Pattern:
    """A pattern as a graph of choices, in the order in which a backtracking matcher tries them.

    `start` is its first node, and `characters` are all the nodes that take a character.
    """

    def __init__(self, pattern: str) -> None:
        self.characters: list[Character] = []
        tokens, at = [], 0
        while at < len(pattern):
            if not (found := _TOKEN.match(pattern, at)):
                raise NotNative(f"the pattern has {pattern[at : at + 4]}")
            tokens.append(found[0])
            at = found.end()
        self._tokens = deque([*tokens, ")"])
        whole = self._group(ignore_case=False)
        if whole.may_be_empty:
            raise NotNative("the pattern can match empty text")
        self.start = whole.build(MATCH)

    def _group(self, *, ignore_case: bool) -> _Part:
        options: list[list[_Part]] = [[]]
        seen = []
        while (token := self._tokens.popleft()) != ")":
            parts = options[-1]
            seen.append(token.lower())
            if token == "|":
                options.append([])
            elif token[0] in "?*+{":
                parts.append(_repeated(parts.pop(), token))
            elif token in _ENDS:
                parts.append(_unless(self._character(_ENDS[token], ignore_case=False)))
            elif token[0] == "(":
                inner = self._group(ignore_case=ignore_case or token == "(?i:")
                for _ in range({"(?!": 1, "(?=": 2}.get(token, 0)):
                    inner = _unless(inner)
                parts.append(inner)
            else:
                parts.append(self._character(token, ignore_case=ignore_case))
        if ignore_case and _FOLDED_PAIRS & set(map("".join, pairwise(seen))):
            raise NotNative("the pattern ignores the case of letters that have a ligature")
        return _Part(
            lambda then: _Either([_chain(parts, then) for parts in options]),
            any(all(part.may_be_empty for part in parts) for parts in options),
        )

    def _character(self, token: str, *, ignore_case: bool) -> _Part:
        if ignore_case and (not token.isascii() or re.search(r"\^|\[:|\\[^rnt\W]", token)):
            raise NotNative(f"the pattern ignores case in {token}")
        expression = r"[^\n]" if token == "." else token

        def build(then: Node) -> Node:
            if len(self.characters) > MOST_REPEATS**2:
                raise NotNative("the pattern is too long")
            self.characters.append(
                Character(f"(?i:{expression})" if ignore_case else expression, then)
            )
            return self.characters[-1]

        return _Part(build, may_be_empty=False, is_character=True)


def literal(text: str) -> str:
    """The pattern that matches just this text."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def _unless(part: _Part) -> _Part:
    return _Part(lambda then: _Unless(part.build(MATCH), then), may_be_empty=True)


def _chain(parts: list[_Part], then: Node) -> Node:
    for part in reversed(parts):
        then = part.build(then)
    return then


def _repeated(part: _Part, token: str) -> _Part:
    if token[0] == "{":
        bounds, _, manner = token[1:].partition("}")
        low, comma, high = bounds.partition(",")
        least, most = int(low or 0), int(high) if high else None if comma else int(low)
    else:
        (least, most), manner = _REPEATS[token[0]], token[1:]
    too_many = max(least, most or 0) > MOST_REPEATS or (most is not None and most < least)
    if too_many or part.may_be_empty or (manner == "+" and not part.is_character):
        raise NotNative(f"the pattern has the repeat {token}")
    return _Part(partial(_repeat, part, least, most, manner), may_be_empty=least == 0)


def _repeat(part: _Part, least: int, most: int | None, manner: str, then: Node) -> Node:
    """`manner` is empty for a greedy repeat, `?` for a lazy one and `+` for a possessive one."""
    order = -1 if manner == "?" else 1
    stop = _unless(part).build(then) if manner == "+" else then
    if most is None:
        loop = _Either([])
        loop.options = [part.build(loop), stop][::order]
        return _chain([part] * least, loop)
    optional = then
    for _ in range(most - least):
        optional = _Either([part.build(optional), stop][::order])
    return _chain([part] * least, optional)
