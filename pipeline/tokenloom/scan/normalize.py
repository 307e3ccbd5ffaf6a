"""Normalizes a text by the tables of `normal_forms`.

Stable characters are copied. Any other is part of a *cluster*, which runs from the last stable
character to the next, and is expanded, ordered and composed as Unicode's annex 15 says.
"""

from typing import Any

import numpy as np

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.scan.encoding import (
    MAX_CHARACTER_BYTES,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    decode,
    encode,
)
from tokenloom.scan.intrinsics import load8, pointer, store8
from tokenloom.scan.normal_forms import (
    JOINS,
    NOT_ASCII,
    PAIR_SHIFT,
    STABLE,
    NormalForm,
    Points,
)

_NO_ROOM = -1
_NO_RANK = 256  # above all ranks
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


def normalize(text: Bytes, form: NormalForm) -> Bytes:
    room = len(text) + len(text) // 2
    while True:
        result = np.empty(room + PADDING, np.uint8)
        # Only as much of these is touched as the longest cluster needs.
        cluster, spare = np.empty((2, room // MAX_CHARACTER_BYTES), np.int32)
        size = _normalize(text, *form, cluster, spare, result)
        if size != _NO_ROOM:
            result[size : size + PADDING] = SEPARATOR
            return result[: size + PADDING]
        room *= 2


@kernel
def _normalize(
    text: Bytes,
    ascii_map: Bytes,
    flags: Bytes,
    rank: Bytes,
    expansion_start: Points,
    expansions: Points,
    pairs: Integers,
    composites: Points,
    cluster: Points,
    spare: Points,
    result: Bytes,
) -> int:
    """Returns the size of the result, or _NO_ROOM."""
    source, target, points = pointer(text), pointer(result), pointer(cluster)
    flags_of, rank_of, start_of = pointer(flags), pointer(rank), pointer(expansion_start)
    end, room = len(text) - PADDING, len(result) - PADDING
    read = written = 0
    stable_size = 0  # of the character before `read`, if that was copied
    while read < end:
        if written >= room:
            return _NO_ROOM
        eight = load8(source, read)
        if not eight & _HIGH_BITS and _map_eight(source, read, target, written, pointer(ascii_map)):
            read, written, stable_size = read + 8, written + 8, 1
            continue
        store8(target, written, eight)
        point, size = decode(source, read)
        if flags_of[point] & STABLE:
            read, written, stable_size = read + size, written + size, size
            continue

        stop = read + size
        read, written, stable_size = read - stable_size, written - stable_size, 0
        length = 0
        while read < end:
            point, size = decode(source, read)
            if read >= stop and flags_of[point] & STABLE:
                break
            for part in range(start_of[point], start_of[point + 1]):
                if written + (length + 1) * MAX_CHARACTER_BYTES > room:
                    return _NO_ROOM
                points[length] = pointer(expansions)[part]
                length += 1
            read += size
        if len(pairs):
            _order_marks(points, length, rank_of, pointer(spare))
            length = _compose(points, length, flags_of, rank_of, pairs, pointer(composites))
        for index in range(length):
            written = encode(target, written, points[index])
    return written if written <= room else _NO_ROOM


@inline
def _map_eight(source: Any, read: int, target: Any, written: int, ascii_map: Any) -> bool:
    """Map eight bytes at once, and tell whether each became one ASCII byte."""
    seen = 0
    for byte in range(8):
        mapped = target[written + byte] = ascii_map[source[read + byte]]
        seen |= mapped
    return seen < NOT_ASCII


@inline
def _order_marks(points: Any, length: int, rank: Any, spare: Any) -> None:
    """Sort each run of marks stably, in a pass for each rank that it has: they are few."""
    start = 0
    while start < length:
        stop = start
        while stop < length and rank[points[stop]]:
            spare[stop] = points[stop]
            stop += 1
        placed, current = start, 0
        while placed < stop and stop - start > 1:
            following = _NO_RANK
            for index in range(start, stop):
                its_rank = rank[spare[index]]
                if its_rank == current:
                    points[placed] = spare[index]
                    placed += 1
                elif current < its_rank < following:
                    following = its_rank
            current = following
        start = stop + 1


@inline
def _compose(points: Any, length: int, flags: Any, rank: Any, pairs: Any, composites: Any) -> int:
    """Join each character to the last of rank 0, where they are a pair and nothing blocks it."""
    kept, base = 0, -1
    for index in range(length):
        point = points[index]
        if base >= 0 and flags[point] & JOINS:
            pair = points[base] << PAIR_SHIFT | point
            found = _last_not_above(pointer(pairs), len(pairs), pair)
            if pairs[found] == pair and (base == kept - 1 or rank[points[kept - 1]] < rank[point]):
                points[base] = composites[found]
                continue
        if not rank[point]:
            base = kept
        points[kept] = point
        kept += 1
    return kept


@inline
def _last_not_above(values: Any, size: int, wanted: int) -> int:
    found = 0
    while size > 1:
        half = size >> 1
        found += half * (values[found + half] <= wanted)
        size -= half
    return found
