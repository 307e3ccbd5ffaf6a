"""The layout of the word table, which is open-addressed and probed linearly.

A slot is three integers: LOW, HIGH and COUNT. The top byte of HIGH tells its kind.

    0          empty
    1 to 15    the size of a word whose bytes fill LOW and the rest of HIGH
    LONG_TAG   LOW is a word's hash, and the rest of HIGH its place in the arena, which holds its
               size in eight bytes and then the word
"""

from typing import Any

import numpy as np

from tokenloom.runtime.kernels import inline
from tokenloom.scan.intrinsics import folded_product, load8

LOW, HIGH, COUNT = range(3)
SLOT_FIELDS = 3
SHORT_BYTES = 15
TAG_SHIFT = 56
LONG_TAG = 0x7F << TAG_SHIFT
SIZE_BYTES = 8

# The first two hold a byte that UTF-8 lacks, so that no word cancels one and zeroes a product.
_SEED_LOW, _SEED_HIGH, _SPREAD = 0x2D358DCCFE6C78A5, 0x4B33A962D4FDC5A3, 0x5851F42D4C957F2D

# By size: the bits of LOW and of HIGH that a word fills.
_FILLED = np.tril(np.full((SHORT_BYTES + 2, 16), 0xFF, np.uint8), -1)
_FILLED[:, SHORT_BYTES] = 0
_FILLED_LOW, _FILLED_HIGH = _FILLED.view(np.int64).T.copy()


@inline
def short_key(text: Any, start: int, size: int) -> tuple[int, int]:
    """LOW and HIGH for a short word. Those for a longer word are in no slot."""
    tag = np.uint64(min(size, SHORT_BYTES + 1))
    low = load8(text, start) & _FILLED_LOW[tag]
    high = load8(text, start + 8) & _FILLED_HIGH[tag] | np.int64(tag) << TAG_SHIFT
    return low, high


@inline
def long_hash(text: Any, start: int, size: int) -> int:
    digest, last = size, start + size - 16
    for at in range(start, last, 16):
        digest = _mix(load8(text, at), load8(text, at + 8) ^ digest)
    return _mix(load8(text, last), load8(text, last + 8) ^ digest)


@inline
def home(low: int, high: int, capacity_bits: int) -> Any:
    """The index of the slot at which the search for a key starts.

    It is the top of the hash, so that a table is copied to a larger one nearly in order.
    """
    digest = folded_product(_mix(low, high), _SPREAD)
    return np.int64(np.uint64(digest) >> np.uint64(64 - capacity_bits)) * SLOT_FIELDS


@inline
def _mix(low: int, high: int) -> int:
    return folded_product(low ^ _SEED_LOW, high ^ _SEED_HIGH)
