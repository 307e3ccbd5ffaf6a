"""Parses a split pattern into a graph of choices, in the order a backtracking matcher tries them.

It reads the syntax of the named patterns and no more: alternatives, greedy repeats, `(?i:…)` and
`(?!…)`. What a character class holds is left to `tokenizers`.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial

_CHARACTER = r"\[(?:\\.|[^\\\[\]])+\]|\\p\{\w+\}|\\[sSrnt]|[^\\\[\](){}|?*+.^$]"
_TOKEN = re.compile(rf"{_CHARACTER}|\(\?i:|\(\?!|\{{\d+,\d+\}}|[)|?*+]")
_REPEATS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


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


# A part of a pattern: given the node that follows it, it makes its nodes and returns the first.
_Part = Callable[[Node], Node]


class Pattern:
    """A pattern's first node, `start`, and all of its `characters`."""

    def __init__(self, pattern: str) -> None:
        self.characters: list[Character] = []
        self._tokens = deque([*_TOKEN.findall(pattern), ")"])
        if "".join(self._tokens) != f"{pattern})":
            raise ValueError(f"The native counter can't read the pattern {pattern}")
        self.start = self._group(ignore_case=False)(MATCH)

    def _group(self, *, ignore_case: bool) -> _Part:
        options: list[list[_Part]] = [[]]
        while (token := self._tokens.popleft()) != ")":
            parts = options[-1]
            if token == "|":
                options.append([])
            elif token in _REPEATS:
                parts.append(partial(_repeat, parts.pop(), *_REPEATS[token]))
            elif token.startswith("{"):
                least, most = map(int, token[1:-1].split(","))
                parts.append(partial(_repeat, parts.pop(), least, most))
            elif token == "(?i:":
                parts.append(self._group(ignore_case=True))
            elif token == "(?!":
                parts.append(partial(_Unless, self._group(ignore_case=ignore_case)(MATCH)))
            else:
                parts.append(partial(self._character, f"(?i:{token})" if ignore_case else token))
        return lambda then: _Either([_chain(parts, then) for parts in options])

    def _character(self, expression: str, then: Node) -> Node:
        self.characters.append(Character(expression, then))
        return self.characters[-1]


def _chain(parts: list[_Part], then: Node) -> Node:
    for part in reversed(parts):
        then = part(then)
    return then


def _repeat(part: _Part, least: int, most: int | None, then: Node) -> Node:
    if most is None:
        loop = _Either([then])
        loop.options.insert(0, part(loop))
        return _chain([part] * least, loop)
    optional = then
    for _ in range(most - least):
        optional = _Either([part(optional), then])
    return _chain([part] * least, optional)
