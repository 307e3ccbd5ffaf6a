"""The kernels of the methods that prune, against listing every way to cut a word."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenloom.trainers.native import skipgram
from tokenloom.trainers.native.lattice import (
    build_lattice,
    expected_counts,
    keep_only,
    occurrences,
    uses_and_excess,
)
from tokenloom.trainers.native.skipgram import cut_greedily, likelihood_lost

ALPHABET = [(0,), (1,), (2,)]


def runs(least, most):
    return st.lists(st.integers(0, 2), min_size=least, max_size=most).map(tuple)


tables = st.lists(st.tuples(runs(1, 8), st.integers(1, 9)), min_size=1, max_size=6)
piece_lists = st.lists(runs(2, 4), unique=True, max_size=14).map(ALPHABET.__add__)
deaths = st.sets(st.integers(0, 16), max_size=5)


def lattice_of(pieces, table, dead=(), threads=2):
    ids = np.array([symbol for word, _ in table for symbol in word], np.int32)
    offsets = np.cumsum([0, *(len(word) for word, _ in table)])
    lattice = build_lattice(pieces, ids, offsets, np.array([n for _, n in table]), threads)
    keep_only(lattice, np.array([index not in dead for index in range(len(pieces))]))
    return lattice


def cuts(word, pieces, dead):
    """Every cut, those with longer pieces first. A dead symbol is still there, in bytes."""
    if not word:
        return [()]
    usable = [i for i, piece in enumerate(pieces) if len(piece) == 1 or i not in dead]
    return [
        (index, *rest)
        for index in sorted(usable, key=lambda index: -len(pieces[index]))
        if word[: len(pieces[index])] == pieces[index]
        for rest in cuts(word[len(pieces[index]) :], pieces, dead)
    ]


@given(piece_lists, tables)
def test_occurrences_are_those_of_the_text(pieces, table):
    lattice = lattice_of(pieces, table)
    assert occurrences(lattice, lattice.counts).tolist() == [
        sum(n for word, n in table for at in range(len(word)) if word[at:][: len(piece)] == piece)
        for piece in pieces
    ]


@given(piece_lists, tables, deaths, st.randoms())
def test_expected_counts_are_the_average_over_all_cuts(pieces, table, dead, random):
    chances = np.array([random.uniform(1e-6, 1) for _ in pieces])
    wanted = np.zeros(len(pieces))
    for word, count in table:
        weights = {cut: chances[list(cut)].prod() for cut in cuts(word, pieces, dead)}
        for cut, weight in weights.items():
            np.add.at(wanted, list(cut), count * weight / sum(weights.values()))
    found = expected_counts(lattice_of(pieces, table, dead), chances, 2)
    assert found == pytest.approx(wanted, abs=1e-9)
    assert (found == expected_counts(lattice_of(pieces, table[::-1], dead, 1), chances, 3)).all()


def test_a_long_word_of_rare_pieces_does_not_underflow():
    pieces = [*ALPHABET, (0, 1)]
    lattice = lattice_of(pieces, [((0, 1) * 2000, 10**12)])
    found = expected_counts(lattice, np.array([1e-7, 1e-8, 1, 3e-15]), 1)
    assert found / 10**12 == pytest.approx([500, 500, 0, 1500])


@given(piece_lists, tables, deaths)
def test_the_excess_is_what_the_best_path_without_a_token_takes_more(pieces, table, dead):
    in_bytes = np.array([2, 3, 4])
    costs = np.array([in_bytes[i] if i < 3 and i in dead else 1 for i in range(len(pieces))], "i1")
    uses, excess = Counter(), Counter()

    def cost(cut):
        return int(costs[list(cut)].sum())

    def placed(cut):
        return set(zip(np.cumsum([len(pieces[index]) for index in cut]), cut, strict=True))

    for word, count in table:
        every = cuts(word, pieces, dead)
        best = min(every, key=cost)
        for place, piece in placed(best):
            others = [cost(cut) for cut in every if (place, piece) not in placed(cut)]
            others += [cost(best) - int(costs[piece]) + in_bytes[piece]] if piece < 3 else []
            uses[piece] += count
            excess[piece] += count * (min(others) - cost(best))
    found = uses_and_excess(lattice_of(pieces, table, dead), costs, in_bytes, 2)
    assert [each.tolist() for each in found] == [
        [sums[index] for index in range(len(pieces))] for sums in (uses, excess)
    ]


def naive_likelihood(vectors, tokens):
    return sum(
        -math.log1p(math.exp(-vectors.targets[one] @ vectors.contexts[other]))
        for at, one in enumerate(tokens)
        for near, other in enumerate(tokens)
        if 0 < abs(at - near) <= skipgram.NEAR
    )


@given(piece_lists, tables, deaths)
def test_the_likelihood_lost_is_that_of_cutting_the_whole_text_anew(pieces, table, dead):
    vectors, rng = skipgram.new_vectors(len(pieces)), np.random.default_rng(1)
    vectors.targets[:], vectors.contexts[:] = rng.normal(0, 0.4, (2, *vectors.targets.shape))
    wanted, all_tokens = np.zeros(len(pieces)), []
    for text, weight in table:
        old = cuts(text, pieces, dead)[0]
        all_tokens += old
        ends = np.cumsum([len(pieces[token]) for token in old]).tolist()
        for at, token in enumerate(old):
            if token >= 3:
                new, place = list(old[:at]), ends[at] - len(pieces[token])
                while len(new) == at or place not in ends:
                    new.append(cuts(text[place:], pieces, dead | {token})[0][0])
                    place += len(pieces[new[-1]])
                new += old[ends.index(place) + 1 :]
                change = naive_likelihood(vectors, old) - naive_likelihood(vectors, new)
                wanted[token] += weight * change
    lattice = lattice_of(pieces, table, dead)
    assert cut_greedily(lattice)[0].tolist() == all_tokens
    assert likelihood_lost(lattice, vectors, 2) / skipgram.UNIT == pytest.approx(wanted, abs=0.6)


def test_skip_gram_learns_which_tokens_stand_together():
    rng = np.random.default_rng(0)
    topics = [rng.integers(0, 10, 50) + 10 * (document % 4) for document in range(400)]
    vectors = skipgram.new_vectors(40)
    tokens = np.concatenate(topics).astype(np.int32)
    skipgram.train_epoch(vectors, tokens, np.arange(1, 401) * 50)
    # At the optimum a product is the pointwise mutual information less log(negatives).
    products = vectors.targets @ vectors.contexts.T
    together = np.equal.outer(np.arange(40) // 10, np.arange(40) // 10)
    assert products[together].mean() == pytest.approx(math.log(4 / skipgram.NEGATIVES), abs=0.2)
    assert products[~together].max() < products[together].min() - 1
