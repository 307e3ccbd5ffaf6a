"""Every way to cut the words into candidate pieces, in four bytes a symbol.

The pieces that start at a place are all prefixes of the longest one. So a place stores only that,
and each piece links to its longest prefix that is still alive. Pruning only mends the links.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numba import int64, uint64

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.trainers.native.memory import MAX_THREADS

NO_PIECE = -1
LENGTH, SHORTER, ALIVE = range(3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Result = TypeVar("Result")


class Lattice(NamedTuple):
    longest: np.ndarray  # the longest piece, dead or alive, that starts at each place
    offsets: np.ndarray
    counts: np.ndarray
    # For each piece: its length, its longest live prefix, and itself if it lives, else that prefix.
    links: np.ndarray
    prefixes: np.ndarray  # each piece's longest prefix, dead or alive


def build_lattice(
    pieces: Sequence[tuple[int, ...]],
    ids: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    threads: int,
) -> Lattice:
    """`pieces` are distinct, and begin with each symbol of the alphabet, in order."""
    lengths = np.fromiter(map(len, pieces), np.int32, len(pieces))
    spelt, starts = np.fromiter(chain.from_iterable(pieces), np.int32), np.cumsum(lengths) - lengths
    trie = np.full((2 << len(spelt).bit_length(), 2), NO_PIECE, np.int64)
    prefixes, links = np.full(len(pieces), NO_PIECE, np.int32), np.zeros((len(pieces), 3), np.int32)
    _insert(trie, spelt, starts, lengths, np.argsort(lengths, kind="stable"), prefixes)
    links[:, LENGTH] = lengths
    lattice = Lattice(np.empty(len(ids), np.int32), offsets, counts, links, prefixes)
    in_parts(lattice, threads, lambda first, last: _match(lattice, trie, ids, first, last))
    keep_only(lattice, np.ones(len(pieces), bool))
    return lattice


def keep_only(lattice: Lattice, alive: np.ndarray) -> None:
    """A single symbol stays in the lattice even when it is dead: it can be spelt in bytes."""
    _relink(lattice.links, lattice.prefixes, alive)


def in_parts(lattice: Lattice, threads: int, work: Callable[[int, int], Result]) -> list[Result]:
    """`work(first, last)` for each thread's stretch of the words."""
    threads = min(threads, MAX_THREADS)
    shares = np.linspace(0, len(lattice.longest), threads + 1)
    edges = np.searchsorted(lattice.offsets, shares).tolist()
    with ThreadPoolExecutor(threads) as workers:
        return list(workers.map(work, edges[:-1], edges[1:]))


@kernel
def occurrences(lattice: Lattice, counts: np.ndarray) -> np.ndarray:
    """How often the text of each piece occurs, when the words have these counts."""
    found = np.zeros(len(lattice.links), np.int64)
    for word in range(len(counts)):
        for piece in lattice.longest[lattice.offsets[word] : lattice.offsets[word + 1]]:
            while piece != NO_PIECE:
                found[piece] += counts[word]
                piece = lattice.prefixes[piece]
    return found


@inline
def longest_word(offsets: np.ndarray, first: int, last: int) -> int:
    longest = 0
    for word in range(first, last):
        longest = max(longest, offsets[word + 1] - offsets[word])
    return longest


@inline
def _slot(trie: np.ndarray, key: int) -> int:
    """A row holds the key of (node, symbol), and the child. A piece is the node of its number."""
    slot = int64((uint64(key) * _MIXER) >> uint64(32)) & (len(trie) - 1)
    while trie[slot, 0] != key and trie[slot, 0] != NO_PIECE:
        slot = (slot + 1) & (len(trie) - 1)
    return slot


@kernel
def _insert(
    trie: np.ndarray,
    spelt: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    shortest_first: np.ndarray,
    prefixes: np.ndarray,
) -> None:
    spare_node = len(lengths)
    for piece in shortest_first:
        start, end = starts[piece], starts[piece] + lengths[piece]
        node = int64(spelt[start])
        for place in range(start + 1, end):
            if node < len(lengths):
                prefixes[piece] = node
            key = node << 32 | spelt[place]
            slot = _slot(trie, key)
            if trie[slot, 0] != key:
                trie[slot, 0], trie[slot, 1] = key, piece if place == end - 1 else spare_node
                spare_node += 1
            node = trie[slot, 1]


@kernel
def _match(lattice: Lattice, trie: np.ndarray, ids: np.ndarray, first: int, last: int) -> None:
    longest, offsets, pieces = lattice.longest, lattice.offsets, len(lattice.links)
    for word in range(first, last):
        end = offsets[word + 1]
        for start in range(offsets[word], end):
            piece = node = int64(ids[start])
            for place in range(start + 1, end):
                node = trie[_slot(trie, node << 32 | ids[place]), 1]
                if node == NO_PIECE:
                    break
                if node < pieces:
                    piece = node
            longest[start] = piece


@kernel
def _relink(links: np.ndarray, prefixes: np.ndarray, alive: np.ndarray) -> None:
    for piece in range(len(links)):
        prefix = prefixes[piece]
        while prefix != NO_PIECE and prefixes[prefix] != NO_PIECE and not alive[prefix]:
            prefix = prefixes[prefix]
        links[piece, SHORTER] = prefix
        links[piece, ALIVE] = piece if alive[piece] or prefix == NO_PIECE else prefix
