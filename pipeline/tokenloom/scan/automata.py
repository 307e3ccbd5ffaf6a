"""Turns a split pattern into two finite automata, which find its cuts without backtracking.

The first reads a text backward. Its state at a character is the set of the pattern's nodes that
can take that character and go on to a match. The second reads those states forward, and follows
the pattern's first choice that is in the set. That is the path on which a backtracking matcher
ends up, found with two table lookups a byte, whatever the pattern and the text.

The parser reads the syntax of the named patterns and no more: alternatives, greedy repeats,
`(?i:…)` and `(?!…)`. What a character class holds is left to `tokenizers`.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokenloom.scan.characters import characters_matching, code_points
from tokenloom.scan.text import POINTS, SEPARATOR, SEPARATOR_POINT, Bytes

FIRST_LEAD = 0xC0  # the bytes from here on start a character that isn't ASCII
_FIRST_TAIL = 0x80  # and those before, from here on, continue one

# A state takes seven bits, and the eighth is a flag.
STARTS_PIECE = 0x80  # of a forward state
_INSIDE_CHARACTER = 0x80  # of a backward state
_MAX_STATES = 0x80

# The offset of a state's row. With this length, the offset's low byte is the state itself.
ROW_LENGTH = 257

Transitions = NDArray[np.uint16]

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


_Viable = frozenset[Character] | None  # a backward state; None at a separator
_AT_SEPARATOR, _UNMATCHED = Node(), Node()  # the forward states that aren't the pattern's nodes

State = TypeVar("State")
Input = TypeVar("Input")


class Automata(NamedTuple):
    """Tables in which `row + input` has the next state's row. State 0 is that at a separator.

    The backward input is the text, with each lead byte replaced by its character's `symbol`.
    """

    symbol: Bytes
    backward: Transitions
    forward: Transitions


def build_automata(expression: str) -> Automata:
    pattern = Pattern(expression)
    class_of, classes = _classify(pattern.characters)
    symbol = (FIRST_LEAD + class_of).astype(np.uint8)
    symbol[SEPARATOR_POINT] = SEPARATOR

    def step_back(after: _Viable, fitting: list[Character]) -> _Viable:
        return frozenset(node for node in fitting if node.then.choose(after or frozenset()))

    at_separator: _Viable = None
    viables, by_class = _explore(at_separator, classes, step_back)
    backward = np.zeros((2, _MAX_STATES, ROW_LENGTH), np.uint16)
    rows = backward[:, : len(viables)]
    rows[..., :_FIRST_TAIL] = by_class[:, class_of[:_FIRST_TAIL]]
    rows[..., _FIRST_TAIL:FIRST_LEAD] = np.arange(len(viables))[:, None] | _INSIDE_CHARACTER
    rows[..., FIRST_LEAD : FIRST_LEAD + len(classes)] = by_class

    def step_forward(taken: Node, viable: _Viable) -> Node:
        return _advance(pattern.start, taken, viable)[0]

    nodes, by_viable = _explore(_AT_SEPARATOR, viables, step_forward)
    cuts = [[_advance(pattern.start, node, viable)[1] for viable in viables] for node in nodes]
    forward = np.zeros((2, _MAX_STATES, ROW_LENGTH), np.uint16)
    rows = forward[:, : len(nodes)]
    rows[..., : len(viables)] = by_viable | np.array(cuts) * STARTS_PIECE
    rows[..., _INSIDE_CHARACTER:] = np.arange(len(nodes))[:, None]
    return Automata(symbol, backward.ravel() * ROW_LENGTH, forward.ravel() * ROW_LENGTH)


def _advance(start: Node, taken: Node, viable: _Viable) -> tuple[Node, bool]:
    """The node that takes the next character, and whether a piece starts there."""
    if viable is None:
        return _AT_SEPARATOR, True
    following = taken.then.choose(viable) if isinstance(taken, Character) else MATCH
    if isinstance(following, Character):
        return following, False
    first = start.choose(viable)
    if isinstance(first, Character):
        return first, True
    return _UNMATCHED, taken is not _UNMATCHED  # what lies between two matches is one piece


def _classify(nodes: list[Character]) -> tuple[Bytes, list[list[Character]]]:
    """Group the code points that fit the same nodes: each one's class, and each class's nodes."""
    expressions = sorted({node.expression for node in nodes})
    bit = {expression: 1 << index for index, expression in enumerate(expressions)}
    fits = np.zeros(POINTS, np.uint64)
    for expression in expressions:
        fits[code_points(characters_matching(expression))] |= bit[expression]
    masks = np.unique(fits)
    if FIRST_LEAD + len(masks) > SEPARATOR:
        raise ValueError("The pattern has too many character classes for the native counter")
    classes = [[node for node in nodes if mask & bit[node.expression]] for mask in masks.tolist()]
    return np.searchsorted(masks, fits).astype(np.uint8), classes


def _explore(
    first: State, inputs: Sequence[Input], step: Callable[[State, Input], State]
) -> tuple[list[State], Bytes]:
    """The states that `first` leads to, and the index of the next by state and input."""
    states, rows = [first], []
    for state in states:
        successors = [step(state, given) for given in inputs]
        states += [new for new in dict.fromkeys(successors) if new not in states]
        if len(states) > _MAX_STATES:
            raise ValueError("The pattern has too many states for the native counter")
        rows.append([states.index(successor) for successor in successors])
    return states, np.array(rows, np.uint8)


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
    """A pattern as a graph of choices, in the order in which a backtracking matcher tries them.

    `start` is its first node, and `characters` are all the nodes that take a character.
    """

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
