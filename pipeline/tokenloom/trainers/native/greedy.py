"""Cut running text by longest prefix, and find what each piece adds to its likelihood."""

import numpy as np

from tokenloom.runtime.kernels import kernel
from tokenloom.trainers.native.lattice import ALIVE, LENGTH, SHORTER, Lattice, in_parts
from tokenloom.trainers.native.skipgram import NEAR, Vectors, log_likelihood


@kernel
def cut_greedily(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """The tokens, and where each of the lattice's texts ends among them."""
    links, offsets = lattice.links, lattice.offsets
    tokens, ends = np.empty(len(lattice.longest), np.int32), np.empty(len(offsets) - 1, np.int64)
    made = place = 0
    for text in range(len(ends)):
        while place < offsets[text + 1]:
            tokens[made] = links[lattice.longest[place], ALIVE]
            place += links[tokens[made], LENGTH]
            made += 1
        ends[text] = made
    return tokens[:made], ends


def likelihood_lost(lattice: Lattice, vectors: Vectors, threads: int) -> np.ndarray:
    """For each piece, how much likelihood the texts lose if it is dropped."""
    tokens, ends = cut_greedily(lattice)
    starts = np.append(0, ends)
    parts = in_parts(
        lattice, threads, lambda *texts: _lost(lattice, vectors, tokens, starts, *texts)
    )
    return np.sum(parts, axis=0)


@kernel
def _lost(
    lattice: Lattice,
    vectors: Vectors,
    tokens: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
) -> np.ndarray:
    links, longest = lattice.links, lattice.longest
    lost = np.zeros(len(links), np.int64)
    without = np.empty(np.diff(lattice.offsets).max() + 2 * NEAR, np.int32)
    for text in range(first, last):
        old, place = tokens[starts[text] : starts[text + 1]], lattice.offsets[text]
        for index, token in enumerate(old):
            at, place = place, place + links[token, LENGTH]
            if links[token, LENGTH] == 1:
                continue
            before = max(index - NEAR, 0)
            size, after, old_end = index - before, index + 1, place
            for step in range(size):
                without[step] = old[before + step]
            while at != old_end:  # until the two paths meet again
                if at > old_end:
                    old_end, after = old_end + links[old[after], LENGTH], after + 1
                else:
                    piece = links[longest[at], ALIVE]
                    without[size] = links[piece, SHORTER] if piece == token else piece
                    at, size = at + links[without[size], LENGTH], size + 1
            end = min(after + NEAR, len(old))
            for step in range(after, end):
                without[size], size = old[step], size + 1
            change = log_likelihood(vectors, old[before:end]) - log_likelihood(
                vectors, without[:size]
            )
            lost[token] += lattice.counts[text] * change
    return lost
