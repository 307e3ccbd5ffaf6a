"""The form in which kernels hold a text, and the code that makes and decodes one.

A text is a uint8 array: pieces of UTF-8, each followed by SEPARATOR, then PADDING more separators
so that kernels can read ahead. No pre-token spans a separator.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.scan.intrinsics import copy_bytes, pointer

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

SEPARATOR = 0xFF  # never part of UTF-8
PADDING = 128
MAX_CHARACTER_BYTES = 4
SEPARATOR_POINT = 0x110000  # what a separator decodes to: the first number after Unicode
POINTS = SEPARATOR_POINT + 1  # the length of a table by code point


@inline
def decode(text: np.ndarray, at: int) -> tuple[int, int]:
    """The code point that starts at `text[at]`, and its size in bytes."""
    lead: Any = np.int64(text[at])
    if lead < 0x80:
        return lead, 1
    tail = text[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | tail, 2
    tail = tail << 6 | text[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | tail, 3
    point = (lead & 0x0F) << 18 | tail << 6 | text[at + 3] & 0x3F
    if point < SEPARATOR_POINT:
        return point, 4
    return SEPARATOR_POINT, 1


@inline
def encode(text: np.ndarray, at: int, point: int) -> int:
    """Write a code point at `text[at]`, and return where it ends."""
    if point < 0x80 or point == SEPARATOR_POINT:
        text[at] = point if point < 0x80 else SEPARATOR
        return at + 1
    size = 2 + (point >= 0x800) + (point >= 0x10000)
    for tail in range(size - 1, 0, -1):
        text[at + tail] = 0x80 | point & 0x3F
        point >>= 6
    text[at] = 0xFF00 >> size | point
    return at + size


def join_pieces(data: Bytes, offsets: Integers) -> Bytes:
    """The text whose pieces are `data[offsets[k] : offsets[k + 1]]`."""
    text = np.empty(offsets[-1] - offsets[0] + len(offsets) - 1 + PADDING, np.uint8)
    text[-PADDING:] = SEPARATOR
    # Numba would compile once more for each mix of writable and read-only arguments.
    data, offsets = data.view(), offsets.view()
    data.flags.writeable = offsets.flags.writeable = False
    _join(data, offsets, text)
    return text


@kernel
def _join(data: Bytes, offsets: Integers, text: Bytes) -> None:
    at = 0
    for piece in range(len(offsets) - 1):
        size = offsets[piece + 1] - offsets[piece]
        copy_bytes(pointer(text), at, pointer(data), offsets[piece], size)
        text[at + size] = SEPARATOR
        at += size + 1
