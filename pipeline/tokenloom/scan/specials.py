"""Cuts special strings from a text: the leftmost first, and of those the longest."""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np

from tokenloom.runtime.kernels import kernel
from tokenloom.scan.encoding import PADDING, SEPARATOR, Bytes, Integers
from tokenloom.scan.intrinsics import (
    MASK_BYTES,
    bytes_between,
    lowest_bit,
    pointer,
    without_lowest_bit,
)


class Trie(NamedTuple):
    """A node for each prefix, by length and then by bytes, so that siblings are neighbours."""

    last_byte: Bytes
    is_whole: Bytes
    first_child: Integers  # a node's children end where those of the next node begin


@functools.lru_cache(maxsize=4)
def build_trie(specials: tuple[str, ...]) -> Trie:
    whole = {special.encode() for special in specials if special}
    prefixes = {special[:size] for special in whole for size in range(1, len(special) + 1)}
    children = Counter(prefix[:-1] for prefix in prefixes)
    nodes = [b"", *sorted(prefixes, key=lambda prefix: (len(prefix), prefix))]
    return Trie(
        last_byte=np.array([node[-1] if node else 0 for node in nodes], np.uint8),
        is_whole=np.array([node in whole for node in nodes], np.uint8),
        first_child=np.cumsum([1, *(children[node] for node in nodes)], dtype=np.int64),
    )


def cut_specials(text: Bytes, trie: Trie) -> None:
    """Overwrite each occurrence with separators."""
    _cut(text, *trie)


@kernel
def _cut(text: Bytes, last_byte: Bytes, is_whole: Bytes, first_child: Integers) -> None:
    if len(last_byte) == 1:
        return
    data, label, child_of = pointer(text), pointer(last_byte), pointer(first_child)
    least, most = label[1], label[child_of[1] - 1]
    for block in range(0, len(text) - PADDING, MASK_BYTES):
        candidates = bytes_between(data, block, least, most)
        while candidates:
            start = end = at = block + lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            child, stop = child_of[0], child_of[1]
            while child < stop:
                if label[child] != data[at]:
                    child += 1
                    continue
                at += 1
                if is_whole[child]:
                    end = at
                child, stop = child_of[child], child_of[child + 1]
            for at in range(start, end):
                data[at] = SEPARATOR
