"""Applies a BPE's merges to words of symbols: the lowest rank first, then the leftmost.

The ranks of most words' pairs fit one block, which the processor searches at once. Those of a long
word are the leaves of a tree in which each node is the least of BLOCK below it. Each merge waits
for the one before, so several words take turns, each in a *lane*.
"""

from typing import NamedTuple

import numpy as np

from tokenloom.encode.pairs import ABSENT, MOST_VALUES, PairTable, build_table, look_up
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import (
    BLOCK,
    Integers,
    copy_block,
    count_bits,
    find_in_block,
    highest_bit,
    least_of_block,
    lowest_bit,
    move_bytes,
    pointer,
    without_lowest_bit,
)

_ID_BITS = 21
_EDGE = (1 << _ID_BITS) - 1  # stands before and after a word, and is in no merge
_BLOCK_BITS = BLOCK.bit_length() - 1
_LAST = BLOCK - 1
_NO_PAIR = ABSENT << _BLOCK_BITS
_SHORT_LANES, _LANES = 64, 32
# For short words, the work array has a stretch for each of these.
_WORDS, _ALIVE, _BUSY, _BESTS, _LEFTS, _GONE, _JOINED, _END = range(
    0, 8 * _SHORT_LANES, _SHORT_LANES
)
# A lane's row has its word's number, then the start of each level of its tree.
_WORD, _LEAVES, _LANE = 0, 1, 8
# A symbol's row has its id, and the places of its neighbours.
_ID, _AFTER, _BEFORE, _NODE = 0, 1, 2, 4


class Merges(NamedTuple):
    ranks: PairTable
    joined: np.ndarray  # by rank


def index_merges(rows: np.ndarray) -> Merges:
    """Each row, in order of rank, has the left id, the right id and the id that they make."""
    rows = rows.astype(np.int64).reshape(-1, 3)
    if len(rows) >= MOST_VALUES or rows.max(initial=0) >= _EDGE:
        raise NotNative("the vocabulary is too large")
    ranks = build_table(rows[:, 0] << _ID_BITS | rows[:, 1], np.arange(len(rows)))
    return Merges(ranks, rows[:, 2].astype(np.int32))


def apply_merges(
    merges: Merges, symbols: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From words end to end and the length of each, to the same in tokens."""
    ids, lengths = np.zeros(len(symbols) + BLOCK, np.int32), lengths.astype(np.int32)
    ids[: len(symbols)] = symbols
    starts = np.cumsum(lengths, dtype=np.int64) - lengths
    long = np.flatnonzero(lengths >= BLOCK)
    blocks, lanes = np.empty((2, _SHORT_LANES * BLOCK), np.int32), np.empty(_END, np.int64)
    _merge_short(merges, ids, starts, lengths, np.empty_like(ids), blocks[0], blocks[1], lanes)
    if len(long):
        long_lengths = lengths[long]
        room = 2 * int(long_lengths.max()) + _LANES * _LANE * BLOCK
        work = np.empty(room, np.int32), np.empty(room * _NODE, np.int32)
        rows = np.empty(_LANES * _LANE, np.int64), np.empty(_LANES, np.int64)
        _merge_long(merges, ids, starts[long], long_lengths, *work, *rows)
        lengths[long] = long_lengths
    return ids[: _close_up(ids, starts, lengths)], lengths


@borrowing_kernel
def _merge_short(
    merges: Merges,
    symbols: np.ndarray,
    starts: Integers,
    lengths: np.ndarray,
    pair_ranks: np.ndarray,
    rank_blocks: np.ndarray,
    token_blocks: np.ndarray,
    lanes: Integers,
) -> None:
    """Merge, in place, the words of under BLOCK symbols.

    A lane has a block of tokens, and one of ranks with each pair's place in the lowest bits. The
    bits of `alive` tell the places that still have a token, and the one where the word ends.
    """
    ids, first_ranks = pointer(symbols), pointer(pair_ranks)
    ranks, tokens, work = pointer(rank_blocks), pointer(token_blocks), pointer(lanes)
    for at in range(len(symbols) - BLOCK):
        first_ranks[at] = _rank(merges, ids[at], ids[at + 1]) << _BLOCK_BITS
    word = 0
    while word < len(lengths):
        filled = 0
        while word < len(lengths) and filled < _SHORT_LANES:
            start, length, block = starts[word], lengths[word], filled * BLOCK
            copy_block(ranks, block, first_ranks, start, length - 1, _NO_PAIR, 1)
            copy_block(tokens, block, ids, start, length, _EDGE, 0)
            work[_WORDS + filled], work[_BUSY + filled] = word, filled
            work[_ALIVE + filled] = (2 << (length & _LAST)) - 1
            filled, word = filled + ((length > 1) & (length < BLOCK)), word + 1

        count = filled
        while count:
            count = _merge_once_each(merges, ranks, tokens, work, count)

        for lane in range(filled):
            left_over, done = np.uint64(work[_ALIVE + lane]), work[_WORDS + lane]
            start = starts[done]
            length = lengths[done] = count_bits(left_over) - 1
            for at in range(start, start + length):
                ids[at] = tokens[lane * BLOCK + lowest_bit(left_over)]
                left_over = without_lowest_bit(left_over)


@borrowing_inline
def _merge_once_each(
    merges: Merges, ranks: np.ndarray, tokens: np.ndarray, work: np.ndarray, count: int
) -> int:
    """One round for the first `count` busy lanes. Returns how many had a merge to make.

    Each step is a loop of its own. In virtual machines a load often waits until the places of all
    earlier stores are known, so no slow step has a store whose place depends on it.
    """
    for turn in range(count):
        work[_BESTS + turn] = least_of_block(ranks, work[_BUSY + turn] * BLOCK)
    still = 0
    for turn in range(count):
        best = work[_BESTS + turn]
        work[_BUSY + still], work[_BESTS + still] = work[_BUSY + turn], best
        still += best < _NO_PAIR
    for turn in range(still):
        lane, best = work[_BUSY + turn], work[_BESTS + turn]
        block, at, places = lane * BLOCK, best & _LAST, work[_ALIVE + lane]
        later = np.uint64(places & -2 << at)
        # Where no token is before it, this is the last place, which is beyond the word.
        left = highest_bit(np.uint64(places & (1 << at) - 1)) & _LAST
        right, token = (
            lowest_bit(without_lowest_bit(later)),
            pointer(merges.joined)[best >> _BLOCK_BITS],
        )
        work[_GONE + turn], work[_JOINED + turn] = lowest_bit(later), token
        work[_LEFTS + turn] = _rank(merges, tokens[block + left], token) << _BLOCK_BITS | left
        work[_BESTS + turn] = _rank(merges, token, tokens[block + right]) << _BLOCK_BITS | at
    for turn in range(still):
        lane, gone = work[_BUSY + turn], work[_GONE + turn]
        block, before, after = lane * BLOCK, work[_LEFTS + turn], work[_BESTS + turn]
        token, places = work[_JOINED + turn], work[_ALIVE + lane]
        work[_ALIVE + lane], tokens[block + (after & _LAST)] = places ^ 1 << gone, token
        ranks[block + (before & _LAST)], ranks[block + (after & _LAST)] = before, after
        ranks[block + gone] = _NO_PAIR
    return still


@borrowing_kernel
def _close_up(symbols: np.ndarray, starts: Integers, lengths: np.ndarray) -> int:
    """Move the words together. Returns how many of `symbols` are then in use."""
    ids, written = pointer(symbols), 0
    for word in range(len(lengths)):
        move_bytes(ids, written, ids, starts[word], lengths[word] * symbols.itemsize)
        written += lengths[word]
    return written


@borrowing_kernel
def _merge_long(
    merges: Merges,
    ids: np.ndarray,
    starts: Integers,
    lengths: np.ndarray,
    tree: np.ndarray,
    symbols: np.ndarray,
    lane_rows: Integers,
    busy: Integers,
) -> None:
    """Merge the words in place."""
    word_ids, ranks, nodes, lanes = (
        pointer(ids),
        pointer(tree),
        pointer(symbols),
        pointer(lane_rows),
    )
    top, shortest, longer = 1, 2, True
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
    return look_up(merges.ranks, left * (_EDGE + 1) | right)
