"""Apply a BPE's merges to words as `tokenizers` does: the lowest rank first, then the leftmost."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import borrowing_kernel, inline

_NONE = 2**31 - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Merges(NamedTuple):
    rows: np.ndarray  # by rank: left id, right id, joined id
    slots: np.ndarray  # open addressing from a pair to its rank


def index_merges(rows: np.ndarray) -> Merges:
    slots = np.full(1 << (4 * len(rows) + 1).bit_length(), _NONE, np.int32)
    merges = Merges(np.ascontiguousarray(rows, np.int32).reshape(-1, 3), slots)
    _fill(merges)
    return merges


def encode(
    merges: Merges, symbols: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From words end to end and the length of each, to the same in tokens."""
    ids, lengths = symbols.astype(np.int32), lengths.astype(np.int32)
    used = _encode(merges, ids, lengths, np.empty(lengths.max(initial=0), np.int32))
    return ids[:used].copy(), lengths


@inline
def _slot_of(merges: Merges, left: int, right: int) -> int:
    mask = len(merges.slots) - 1
    slot = int64((uint64(left) << uint64(32) | uint64(right)) * _MIXER >> uint64(36)) & mask
    while merges.slots[slot] != _NONE:
        rank = merges.slots[slot]
        if merges.rows[rank, 0] == left and merges.rows[rank, 1] == right:
            break
        slot = (slot + 1) & mask
    return slot


@borrowing_kernel
def _fill(merges: Merges) -> None:
    for rank in range(len(merges.rows)):
        merges.slots[_slot_of(merges, merges.rows[rank, 0], merges.rows[rank, 1])] = rank


@borrowing_kernel
def _encode(merges: Merges, ids: np.ndarray, lengths: np.ndarray, ranks: np.ndarray) -> int:
    """In place. Returns how many of `ids` are then in use."""
    read = written = 0
    for index in range(len(lengths)):
        word = ids[read : read + lengths[index]]
        read += len(word)
        lengths[index] = _encode_word(merges, word, ranks)
        for at in range(lengths[index]):
            ids[written + at] = word[at]
        written += lengths[index]
    return written


@borrowing_kernel
def _encode_word(merges: Merges, word: np.ndarray, ranks: np.ndarray) -> int:
    """`ranks[k]` is that of the pair at k. Counted words are short, so a scan beats a heap."""
    length = len(word)
    for at in range(length - 1):
        ranks[at] = merges.slots[_slot_of(merges, word[at], word[at + 1])]
    while True:
        best = _NONE
        for at in range(length - 1):
            best = min(best, ranks[uint64(at)])
        if best == _NONE:
            return length
        place = 0
        while ranks[place] != best:
            place += 1
        word[place] = merges.rows[best, 2]
        length -= 1
        for at in range(place + 1, length):
            word[uint64(at)], ranks[uint64(at)] = word[uint64(at + 1)], ranks[uint64(at + 1)]
        for at in range(max(place - 1, 0), min(place + 1, length - 1)):
            ranks[at] = merges.slots[_slot_of(merges, word[at], word[at + 1])]
