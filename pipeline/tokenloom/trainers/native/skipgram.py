"""SaGe's kernels: skip-gram vectors, and what each piece adds to a text's likelihood under them.

One thread trains, sums are taken in a fixed order, and the logistic function is a table. So the
vectors are the same on every machine.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.trainers.native.lattice import ALIVE, LENGTH, SHORTER, Lattice, in_parts

DIMENSIONS, WINDOW, NEGATIVES, RATE = 48, 5, 15, 0.025
NEAR = 2  # the likelihood counts contexts this far away
UNIT = 2**12  # of a log-likelihood, which is a whole number

_STEPS, _LIMIT = 4096, 16.0
_NOISE_SLOTS = 1 << 20


class Vectors(NamedTuple):
    targets: np.ndarray
    contexts: np.ndarray
    logistic: np.ndarray
    log_logistic: np.ndarray


def new_vectors(tokens: int) -> Vectors:
    targets = (np.random.default_rng(0).random((tokens, DIMENSIONS), np.float32) - 0.5) / DIMENSIONS
    logistic = 1 / (1 + np.exp(-np.linspace(-_LIMIT, _LIMIT, _STEPS + 1)))
    logs = np.round(UNIT * np.log(logistic)).astype(np.int64)
    return Vectors(targets, np.zeros_like(targets), logistic.round(6).astype(np.float32), logs)


def train_epoch(vectors: Vectors, tokens: np.ndarray, ends: np.ndarray) -> None:
    """`ends` says where each document's tokens end."""
    root = np.sqrt(np.bincount(tokens, minlength=1))
    cumulative = np.cumsum(root * np.sqrt(root))  # counts to the power 3/4
    marks = (np.arange(_NOISE_SLOTS) + 0.5) * (cumulative[-1] / _NOISE_SLOTS)
    _train(vectors, tokens, ends, np.searchsorted(cumulative, marks).astype(np.int32))


@inline
def _step_of(targets: np.ndarray, target: int, contexts: np.ndarray, context: int) -> int:
    """Where the product of two vectors lies in the tables."""
    one, other = uint64(target), uint64(context)
    a = b = c = d = float32(0)
    for at in range(0, DIMENSIONS, 4):
        a += targets[one, at] * contexts[other, at]
        b += targets[one, at + 1] * contexts[other, at + 1]
        c += targets[one, at + 2] * contexts[other, at + 2]
        d += targets[one, at + 3] * contexts[other, at + 3]
    product = min(max((a + b) + (c + d), -_LIMIT), _LIMIT)
    return int64((product + _LIMIT) * (_STEPS / (2 * _LIMIT)) + 0.5)


@kernel
def log_likelihood(vectors: Vectors, tokens: np.ndarray) -> int:
    """The sum of log σ(target · context) over all pairs of near tokens, in `UNIT`s."""
    targets, contexts, logs, total = vectors.targets, vectors.contexts, vectors.log_logistic, 0
    for later in range(1, len(tokens)):
        for earlier in range(max(later - NEAR, 0), later):
            total += logs[_step_of(targets, tokens[earlier], contexts, tokens[later])]
            total += logs[_step_of(targets, tokens[later], contexts, tokens[earlier])]
    return total


@inline
def _shuffled(state: int) -> int:
    return state * uint64(6364136223846793005) + uint64(1442695040888963407)


@kernel
def _train(vectors: Vectors, tokens: np.ndarray, ends: np.ndarray, noise: np.ndarray) -> None:
    """A target's contexts share one draw of negatives, which counts once for each of them."""
    targets, contexts, logistic = vectors.targets, vectors.contexts, vectors.logistic
    others, change = np.empty(2 * WINDOW + NEGATIVES, np.int64), np.empty(DIMENSIONS, np.float32)
    state, start = uint64(1), 0
    for end in ends:
        for place in range(start, end):
            state = _shuffled(state)
            reach, near = 1 + int64(state >> uint64(40)) % WINDOW, 0
            for other in range(max(place - reach, start), min(place + reach + 1, end)):
                others[near] = tokens[other]
                near += other != place
            for draw in range(near, near + NEGATIVES):
                state = _shuffled(state)
                others[draw] = noise[state >> uint64(44)]
                for line in range(0, DIMENSIONS, 16):
                    prefetch(contexts, others[draw] * DIMENSIONS + line)
            rate, target = RATE * (1 - place / len(tokens)), uint64(tokens[place])
            change[:] = 0
            for entry in range(near + NEGATIVES):
                context = uint64(others[entry])
                chance = logistic[_step_of(targets, target, contexts, context)]
                push = float32(rate * (1 - chance if entry < near else -chance * near))
                for at in range(DIMENSIONS):
                    change[at] += push * contexts[context, at]
                for at in range(DIMENSIONS):
                    contexts[context, at] += push * targets[target, at]
            for at in range(DIMENSIONS):
                targets[target, at] += change[at]
        start = end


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
