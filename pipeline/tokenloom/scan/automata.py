"""Turns a split pattern into two finite automata, which find its cuts without backtracking.

The first reads a text backward. Its state at a character is the set of the pattern's nodes that
can take that character and go on to a match. The second reads those states forward, and follows
the pattern's first choice that is in the set. That is the path on which a backtracking matcher
ends up, found with two table lookups a byte, whatever the pattern and the text.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.scan.characters import characters_matching, code_points
from tokenloom.scan.pattern import MATCH, Character, Node, NotNative, Pattern
from tokenloom.scan.text import (
    MASK_BYTES,
    PADDING,
    POINTS,
    SEPARATOR,
    SEPARATOR_POINT,
    Bytes,
    bytes_between,
    decode,
    local_integers,
    lowest_bit,
    move_bytes,
    pointer,
    without_lowest_bit,
)

FIRST_LEAD = 0xC0  # the bytes from here on start a character that isn't ASCII
_FIRST_TAIL = 0x80  # and those before, from here on, continue one

# A state takes seven bits, and the eighth is a flag.
STARTS_PIECE = 0x80  # of a forward state
_INSIDE_CHARACTER = 0x80  # of a backward state
_MAX_STATES = 0x80

# The offset of a state's row. With this length, the offset's low byte is the state itself.
ROW_LENGTH = 257

Transitions = NDArray[np.uint16]

# Each lookup waits for the one before, so a processor is kept busy with several stretches at once.
_LANES = 8
_LANE_BYTES = 17 * 64  # an odd number of cache lines, so that lanes don't compete for the same sets
_BLOCK_BYTES = _LANES * _LANE_BYTES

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
    unmatched: int
    """The forward state between two matches, or -1 if there is nothing between any."""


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
    unmatched = nodes.index(_UNMATCHED) if _UNMATCHED in nodes else -1
    return Automata(symbol, backward.ravel() * ROW_LENGTH, forward.ravel() * ROW_LENGTH, unmatched)


def mark_starts(text: Bytes, automata: Automata) -> Bytes:
    """A byte for each of the text's, which is at least STARTS_PIECE where a piece starts.

    Each separator or boundary is a piece of its own.
    """
    size = -(-len(text) // _BLOCK_BYTES) * _BLOCK_BYTES
    viable, marks = np.empty(size, np.uint8), np.empty(size, np.uint8)
    _scan(text, automata.symbol, automata.backward, automata.forward, viable, marks)
    return marks[: len(text)]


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
    if len(expressions) > 64:
        raise NotNative("the pattern has too many character classes")
    bit = {expression: 1 << index for index, expression in enumerate(expressions)}
    fits = np.zeros(POINTS, np.uint64)
    for expression in expressions:
        fits[code_points(characters_matching(expression))] |= bit[expression]
    masks = np.unique(fits)
    if FIRST_LEAD + len(masks) > SEPARATOR:
        raise NotNative("the pattern has too many character classes")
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
            raise NotNative("the pattern needs too many states")
        rows.append([states.index(successor) for successor in successors])
    return states, np.array(rows, np.uint8)


@kernel
def _scan(
    text: Bytes,
    symbol: Bytes,
    backward: Transitions,
    forward: Transitions,
    viable: Bytes,
    marks: Bytes,
) -> None:
    data, symbols = pointer(text), pointer(marks)  # the symbols are spent before marks are written
    move_bytes(symbols, 0, data, 0, len(text))
    for at in range(len(text), len(marks)):
        symbols[at] = SEPARATOR
    for block in range(0, len(text) - PADDING, MASK_BYTES):
        leads = bytes_between(data, block, FIRST_LEAD, SEPARATOR - 1)
        while leads:
            at = block + lowest_bit(leads)
            leads = without_lowest_bit(leads)
            symbols[at] = pointer(symbol)[decode(data, at)[0]]
    _run(pointer(backward), symbols, pointer(viable), len(marks), -1)
    _run(pointer(forward), pointer(viable), pointer(marks), len(marks), 1)


@inline
def _run(table: np.ndarray, inputs: np.ndarray, states: np.ndarray, size: int, step: int) -> None:
    """Write an automaton's state after each input, going through them in the direction `step`."""
    rows, true_row = local_integers(_LANES), 0
    for done in range(0, size, _BLOCK_BYTES):
        block = done if step > 0 else size - 1 - done
        for lane in range(_LANES):
            rows[lane] = 0  # a guess
        for offset in range(_LANE_BYTES):
            for lane in range(_LANES):
                at = block + step * (lane * _LANE_BYTES + offset)
                rows[lane] = states[at] = table[rows[lane] + inputs[at]]
        # Redo each lane from its true state until the two agree, which mostly takes under a word.
        redone = 0
        while redone < _BLOCK_BYTES:
            at = block + step * redone
            true_row = table[true_row + inputs[at]]
            if states[at] * ROW_LENGTH == true_row:
                redone += _LANE_BYTES - redone % _LANE_BYTES
                true_row = states[block + step * (redone - 1)] * ROW_LENGTH
            else:
                states[at] = true_row
                redone += 1
