"""A fixed hash table from a pair of numbers to a third: a BPE's merges, or a trie's edges.

A slot is one integer, with the key above the value, so that a lookup touches one cache line.
"""

import numpy as np

from tokenloom.runtime.kernels import borrowing_inline
from tokenloom.scan.text import Integers, folded_product

VALUE_BITS = 22
MOST_VALUES = (1 << VALUE_BITS) - 1
ABSENT = 2**31 - 1
_EMPTY = -1
_SPREAD = 0x5851F42D4C957F2D


def empty_table(least_slots: int) -> Integers:
    return np.full(1 << least_slots.bit_length(), _EMPTY, np.int64)


@borrowing_inline
def look_up(slots: np.ndarray, mask: int, key: int) -> int:
    """The value of a key of up to 42 bits, or ABSENT. `mask` is the number of slots less one."""
    found = slots[_slot_of(slots, mask, key)]
    return ABSENT if found == _EMPTY else found & MOST_VALUES


@borrowing_inline
def store(slots: np.ndarray, mask: int, key: int, value: int) -> None:
    slots[_slot_of(slots, mask, key)] = key << VALUE_BITS | value


@borrowing_inline
def _slot_of(slots: np.ndarray, mask: int, key: int) -> int:
    slot = folded_product(key, _SPREAD) & mask
    while slots[slot] != _EMPTY and slots[slot] & ~MOST_VALUES != key << VALUE_BITS:
        slot = (slot + 1) & mask
    return slot
