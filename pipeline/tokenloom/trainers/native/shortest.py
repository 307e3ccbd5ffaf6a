"""The shortest path through each word, and how many more tokens it takes without each piece."""

import numpy as np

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

_FAR = 1 << 30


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
