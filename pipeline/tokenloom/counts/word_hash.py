"""A fixed hash of words, for many at once. Mixes and thinning rest on it: never change it."""

import numpy as np
import pyarrow as pa

from tokenloom.counts.table import buffers_of

_LOW_BYTES = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def word_hashes(words: pa.Array, seed: int) -> np.ndarray:
    """Starts from the seed and the length, and mixes in eight bytes at a time, little-endian."""
    data, offsets = buffers_of(words)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    eight_at = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    starts, left = offsets[:-1], np.diff(offsets)
    hashes = _mix(left.astype(np.uint64) + np.uint64(seed << 32))
    rows = np.arange(len(words))
    while len(rows):
        hashes[rows] = _mix(hashes[rows] ^ (eight_at[starts] & _LOW_BYTES[np.minimum(left, 8)]))
        longer = np.flatnonzero(left > 8)
        rows, starts, left = rows[longer], starts[longer] + 8, left[longer] - 8
    return hashes


def uniform(words: pa.Array, seed: int) -> np.ndarray:
    """A number in [0, 1) that is fixed for each word."""
    return (word_hashes(words, seed) >> np.uint64(11)) / 2.0**53


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
