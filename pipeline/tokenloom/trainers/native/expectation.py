"""Unigram's E-step: how often each piece is expected, over all ways to cut the words.

It only adds, multiplies and divides, and it sums in integers, so neither the threads nor the order
of the words nor the processor changes the result.
"""

import numpy as np
from numba import int64

from tokenloom.runtime.kernels import kernel
from tokenloom.trainers.native.lattice import (
    ALIVE,
    LENGTH,
    NO_PIECE,
    SHORTER,
    Lattice,
    in_parts,
    longest_word,
)

_TINY, _HUGE = 2.0**-300, 2.0**900


def expected_counts(lattice: Lattice, chances: np.ndarray, threads: int) -> np.ndarray:
    """`chances` is the probability of each live piece, and of each single symbol."""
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
