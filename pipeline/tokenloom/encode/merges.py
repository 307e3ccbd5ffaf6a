"""Applies a BPE's merges to words of symbols: the lowest rank first, then the leftmost.

The ranks of a word's pairs are the leaves of a tree in which each node is the least of BLOCK below
it. Most words need one block, which the processor searches at once, and a long word costs little
more for each merge. Each merge waits for the one before, so several words take turns.
"""

from typing import NamedTuple

import numpy as np

from tokenloom.encode.pairs import ABSENT, MOST_VALUES, empty_table, look_up, store
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import BLOCK, Integers, find_in_block, least_of_block, pointer

_ID_BITS = 21
_EDGE = (1 << _ID_BITS) - 1  # stands before and after a word, and is in no merge
_BLOCK_BITS = BLOCK.bit_length() - 1
_LANES = 32
# A lane's row has its word's number, then the start of each level of its tree.
_WORD, _LEAVES, _LANE = 0, 1, 8
# A symbol's row has its id, and the places of its neighbours.
_ID, _AFTER, _BEFORE, _NODE = 0, 1, 2, 4


class Merges(NamedTuple):
    slots: Integers  # from a pair to its rank
    joined: np.ndarray  # by rank


def index_merges(rows: np.ndarray) -> Merges:
    """Each row, in order of rank, has the left id, the right id and the id that they make."""
    rows = rows.astype(np.int64).reshape(-1, 3)
    if len(rows) >= MOST_VALUES or rows.max(initial=0) >= _EDGE:
        raise NotNative("the vocabulary is too large")
    slots = empty_table(len(rows))
    while not _fill(slots, rows[:, 0] << _ID_BITS | rows[:, 1]):
        slots = empty_table(len(slots) // 2)
    return Merges(slots, rows[:, 2].astype(np.int32))


def apply_merges(
    merges: Merges, symbols: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From words end to end and the length of each, to the same in tokens."""
    ids, lengths = symbols.astype(np.int32), lengths.astype(np.int32)
    starts = np.cumsum(lengths, dtype=np.int64) - lengths
    room = 2 * int(lengths.max(initial=0)) + _LANES * _LANE * BLOCK
    work = np.empty(room, np.int32), np.empty(room * _NODE, np.int32)
    lanes = np.empty(_LANES * _LANE, np.int64), np.empty(_LANES, np.int64)
    return ids[: _merge_words(merges, ids, starts, lengths, *work, *lanes)], lengths


@borrowing_kernel
def _fill(slots: Integers, keys: Integers) -> bool:
    stored = True
    for rank in range(len(keys)):
        stored &= store(pointer(slots), len(slots) - 1, keys[rank], rank)
    return stored


@borrowing_kernel
def _merge_words(
    merges: Merges,
    ids: np.ndarray,
    starts: Integers,
    lengths: np.ndarray,
    tree: np.ndarray,
    symbols: np.ndarray,
    lane_rows: Integers,
    busy: Integers,
) -> int:
    """In place. Returns how many of `ids` are then in use."""
    word_ids, ranks, nodes, lanes = (
        pointer(ids),
        pointer(tree),
        pointer(symbols),
        pointer(lane_rows),
    )
    top, shortest, longer = 0, 2, True
    while longer:  # words whose trees are equally high go together
        longest, longer, word = (BLOCK << top * _BLOCK_BITS) - 2, False, 0
        while word < len(lengths):
            count = used = 0
            while word < len(lengths) and count < _LANES:
                length = lengths[word]
                longer |= length > longest
                if shortest <= length <= longest:
                    if used + 2 * length + _LANE * BLOCK > len(tree):
                        break
                    lane = busy[count] = count * _LANE
                    lanes[lane + _WORD], lanes[lane + _LEAVES], count = word, used, count + 1
                    _lay_out(merges, word_ids, starts[word], length, ranks, nodes, used)
                    used = _build_tree(ranks, lanes, lane + _LEAVES, length + 1, top)
                word += 1
            _take_turns(merges, ranks, nodes, lanes, pointer(busy), count, top)
            for lane in range(0, count * _LANE, _LANE):
                done, at = lanes[lane + _WORD], nodes[lanes[lane + _LEAVES] * _NODE + _AFTER]
                written = starts[done]
                while nodes[at * _NODE + _ID] != _EDGE:
                    word_ids[written] = nodes[at * _NODE + _ID]
                    written, at = written + 1, nodes[at * _NODE + _AFTER]
                lengths[done] = written - starts[done]
        top, shortest = top + 1, longest + 1

    written = 0
    for word in range(len(lengths)):
        for at in range(starts[word], starts[word] + lengths[word]):
            word_ids[written], written = word_ids[at], written + 1
    return written


@borrowing_inline
def _lay_out(
    merges: Merges,
    ids: np.ndarray,
    start: int,
    length: int,
    ranks: np.ndarray,
    nodes: np.ndarray,
    first: int,
) -> None:
    """Link a word's symbols between two edges, from the place `first` on, and rank their pairs."""
    left = _EDGE
    for at in range(first, first + length + 1):
        right = ids[start + at - first] if at < first + length else _EDGE
        nodes[at * _NODE + _ID], ranks[at] = left, _rank(merges, left, right)
        nodes[at * _NODE + _AFTER], nodes[at * _NODE + _BEFORE], left = at + 1, at - 1, right
    nodes[(first + length + 1) * _NODE + _ID] = _EDGE


@borrowing_inline
def _build_tree(ranks: np.ndarray, lanes: np.ndarray, field: int, size: int, top: int) -> int:
    """Pad `size` leaves and put `top` levels above them. Returns where the tree ends."""
    start = lanes[field]
    for level in range(top + 1):
        for at in range(BLOCK):
            ranks[start + size + at] = ABSENT
        size = (size >> _BLOCK_BITS) + 1 if level < top else 1
        below, start = start, start + size * BLOCK
        lanes[field + level + 1] = start
        for block in range(size if level < top else 0):
            ranks[start + block] = least_of_block(ranks, below + block * BLOCK)
    return start


@borrowing_inline
def _take_turns(
    merges: Merges,
    ranks: np.ndarray,
    nodes: np.ndarray,
    lanes: np.ndarray,
    busy: np.ndarray,
    count: int,
    top: int,
) -> None:
    """Make one merge in each lane, again and again, until no lane has any left."""
    while count:
        still = 0
        for turn in range(count):
            lane = busy[still] = busy[turn]
            still += least_of_block(ranks, lanes[lane + _LEAVES + top]) != ABSENT
        count = still
        for turn in range(count):
            levels = busy[turn] + _LEAVES
            at, best, first = 0, least_of_block(ranks, lanes[levels + top]), lanes[levels]
            for level in range(top, -1, -1):
                at = at * BLOCK + find_in_block(ranks, lanes[levels + level] + at * BLOCK, best)
            at += first
            left, gone = nodes[at * _NODE + _BEFORE], nodes[at * _NODE + _AFTER]
            right, token = nodes[gone * _NODE + _AFTER], pointer(merges.joined)[best]
            nodes[at * _NODE + _ID], nodes[at * _NODE + _AFTER] = token, right
            nodes[right * _NODE + _BEFORE], ranks[gone] = at, ABSENT
            ranks[at] = _rank(merges, token, nodes[right * _NODE + _ID])
            ranks[left] = _rank(merges, nodes[left * _NODE + _ID], token)
            for level in range(top):
                shift, below, above = (
                    (level + 1) * _BLOCK_BITS,
                    lanes[levels + level],
                    lanes[levels + level + 1],
                )
                for changed in (left - first, at - first, gone - first):
                    block = changed >> shift
                    ranks[above + block] = least_of_block(ranks, below + block * BLOCK)


@borrowing_inline
def _rank(merges: Merges, left: int, right: int) -> int:
    return look_up(pointer(merges.slots), len(merges.slots) - 1, left * (_EDGE + 1) | right)
