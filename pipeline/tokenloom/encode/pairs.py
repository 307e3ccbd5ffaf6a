"""A fixed hash table from a pair of numbers to a third: a BPE's merges, or a trie's edges.

A slot is one integer, with the key above the value. A key has two possible slots (cuckoo hashing),
so a lookup has no branch to mispredict.
"""

from typing import Any

import numpy as np

from tokenloom.runtime.kernels import borrowing_inline
from tokenloom.scan.text import Integers, folded_product

VALUE_BITS = 22
MOST_VALUES = (1 << VALUE_BITS) - 1
ABSENT = MOST_VALUES
_KEY_MASK = (1 << 64 - VALUE_BITS) - 1
_MOST_MOVES = 500
_EMPTY = -1
_SPREAD = 0x5851F42D4C957F2D


def empty_table(keys: int) -> Integers:
    """Room for so many keys. A cuckoo table must stay well under half full."""
    return np.full(1 << (5 * keys // 2 + 64).bit_length(), _EMPTY, np.int64)


@borrowing_inline
def look_up(slots: np.ndarray, mask: int, key: int) -> Any:
    """The value of a key of up to 42 bits, or ABSENT. `mask` is the number of slots less one."""
    one, other = _places(key, mask)
    wanted = key << VALUE_BITS
    found = min(np.uint64(slots[one] ^ wanted), np.uint64(slots[other] ^ wanted))
    return np.int64(min(found, np.uint64(ABSENT)))


@borrowing_inline
def store(slots: np.ndarray, mask: int, key: int, value: int) -> bool:
    """Set a key's value, moving other keys to their second slots. False if that doesn't end."""
    entry = key << VALUE_BITS | value
    slot, other = _places(key, mask)
    if (slots[other] ^ entry) >> VALUE_BITS == 0:
        slot = other
    for _ in range(_MOST_MOVES):
        slots[slot], entry = entry, slots[slot]
        if entry == _EMPTY or (entry ^ slots[slot]) >> VALUE_BITS == 0:
            return True
        one, other = _places(entry >> VALUE_BITS & _KEY_MASK, mask)
        slot = one ^ other ^ slot
    return False


@borrowing_inline
def _places(key: int, mask: int) -> tuple[int, int]:
    digest = folded_product(folded_product(key, _SPREAD), _SPREAD + mask)
    return digest & mask, digest >> 32 & mask
