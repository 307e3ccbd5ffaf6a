"""Every way to cut the words into candidate pieces, in four bytes a symbol, and passes over it.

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
_FAR = 1 << 30
_TINY, _HUGE = 2.0**-300, 2.0**900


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


def uses_and_excess(
    lattice: Lattice, costs: np.ndarray, in_bytes: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """`costs` is the tokens that each piece takes now, and `in_bytes` a symbol's if it were dead.

    Of two paths that are as short, the one whose first piece is longer is taken.
    """
    parts = in_parts(lattice, threads, lambda *words: _walk(lattice, costs, in_bytes, *words))
    uses, excess = np.sum(parts, axis=0)
    return uses, excess


@kernel
def _walk(
    lattice: Lattice, costs: np.ndarray, in_bytes: np.ndarray, first: int, last: int
) -> np.ndarray:
    links, offsets, longest = lattice.links, lattice.offsets, lattice.longest
    sums = np.zeros((2, len(links)), np.int64)
    scratch = np.empty((4, longest_word(offsets, first, last) + 1), np.int64)
    to_end, from_start, choice, detour = scratch[0], scratch[1], scratch[2], scratch[3]
    for word in range(first, last):
        start, size = offsets[word], offsets[word + 1] - offsets[word]
        to_end[size], from_start[size] = 0, _FAR
        for place in range(size - 1, -1, -1):
            to_end[place] = from_start[place] = detour[place] = _FAR
            piece = links[longest[start + place], ALIVE]
            while piece != NO_PIECE:
                tokens = costs[piece] + to_end[place + links[piece, LENGTH]]
                if tokens < to_end[place]:
                    to_end[place], choice[place] = tokens, piece
                piece = links[piece, SHORTER]

        # A path that avoids a token either breaks inside it, or has a longer token over it.
        from_start[0] = token_start = token_end = 0
        for place in range(size):
            if place == token_end:
                token_start, token_end = place, place + links[choice[place], LENGTH]
            else:
                detour[token_start] = min(detour[token_start], from_start[place] + to_end[place])
            piece = links[longest[start + place], ALIVE]
            while piece != NO_PIECE:
                end, tokens = place + links[piece, LENGTH], from_start[place] + costs[piece]
                from_start[end] = min(from_start[end], tokens)
                covered = place if place == token_start else token_end
                if covered != place or piece != choice[place]:
                    while covered < end and covered + links[choice[covered], LENGTH] <= end:
                        detour[covered] = min(detour[covered], tokens + to_end[end])
                        covered += links[choice[covered], LENGTH]
                piece = links[piece, SHORTER]

        place = 0
        while place < size:
            piece, excess = choice[place], detour[place] - to_end[0]
            if piece < len(in_bytes):
                excess = min(excess, in_bytes[piece] - costs[piece])
            sums[0, piece] += lattice.counts[word]
            sums[1, piece] += lattice.counts[word] * excess
            place += links[piece, LENGTH]
    return sums


def expected_counts(lattice: Lattice, chances: np.ndarray, threads: int) -> np.ndarray:
    """Unigram's E-step. `chances` is the probability of each live piece and single symbol.

    It sums in integers, so no thread count, word order or processor changes the result.
    """
    unit = 2.0 ** (62 - int(np.diff(lattice.offsets) @ lattice.counts).bit_length())
    parts = in_parts(lattice, threads, lambda *words: _expect(lattice, chances, unit, *words))
    return np.sum(parts, axis=0) / unit


@kernel
def _expect(
    lattice: Lattice, chances: np.ndarray, unit: float, first: int, last: int
) -> np.ndarray:
    links, offsets, longest = lattice.links, lattice.offsets, lattice.longest
    expected = np.zeros(len(links), np.int64)
    room, reach = longest_word(offsets, first, last) + 1, links[:, LENGTH].max()
    onward, flow = np.empty(room), np.empty(room)
    edge_chances, edge_pieces = np.empty(room * reach), np.empty(room * reach, np.int32)
    first_edges = np.empty(room, np.int64)
    for word in range(first, last):
        start, size = offsets[word], offsets[word + 1] - offsets[word]
        # Backwards: the chance of the rest of the word, from each place and by each edge.
        onward[size], edges = 1.0, 0
        for place in range(size - 1, -1, -1):
            first_edges[place], total = edges, 0.0
            piece = links[longest[start + place], ALIVE]
            while piece != NO_PIECE:
                chance = chances[piece] * onward[place + links[piece, LENGTH]]
                edge_chances[edges], edge_pieces[edges] = chance, piece
                total += chance
                edges += 1
                piece = links[piece, SHORTER]
            onward[place], flow[place] = total, 0.0
            for edge in range(first_edges[place], edges):
                edge_chances[edge] /= total
            if total < _TINY:  # only ratios within a piece's reach matter
                for near in range(place, min(place + reach, size + 1)):
                    onward[near] = min(onward[near] / total, _HUGE)
        # Forwards: send the word's count along the edges.
        flow[0], flow[size] = lattice.counts[word] * unit, 0.0
        for place in range(size):
            for edge in range(first_edges[place], edges):
                piece, share = edge_pieces[edge], flow[place] * edge_chances[edge]
                flow[place + links[piece, LENGTH]] += share
                expected[piece] += int64(share)
            edges = first_edges[place]
    return expected
