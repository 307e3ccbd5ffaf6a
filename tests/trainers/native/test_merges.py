"""The merges are those of `tokenizers`, and of the definition."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenloom.errors import UserError
from tokenloom.trainers.native.learn import learn_merges
from tokenloom.trainers.native.memory import MAX_CELLS
from trainers.native.bpe_oracles import arrays, naive, native, stock
from trainers.native.bpe_tables import cases, random_table, text_table

A, B, C, D = b"abcd"


def test_an_example_worked_by_hand():
    table = text_table({"aaabdaaabac": 1})
    assert native(table, alphabet_size=256, merges=3) == [(A, A), (A, B), (256, 257)]


@settings(max_examples=300)
@given(cases())
def test_merges_match_tokenizers(case):
    table, options = case
    if options["max_token_length"] == 1:  # `tokenizers` joins two letters under any limit
        options["max_token_length"] = 2
    assert native(table, **options) == stock(table, **options)


@settings(max_examples=300)
@given(cases(counts=st.integers(1, 4) | st.integers(254, 259) | st.integers(1, 2**45)))
def test_merges_match_the_naive_trainer(case):
    table, options = case
    assert native(table, **options) == naive(table, **options)


@given(cases())
def test_no_two_merges_spell_the_same_token(case):
    table, options = case
    spellings = {}
    for rank, pair in enumerate(native(table, **options)):
        left, right = (spellings.get(part, (part,)) for part in pair)
        spellings[options["alphabet_size"] + rank] = left + right
    assert len(set(spellings.values())) == len(spellings)


@pytest.mark.parametrize(("alphabet", "limit"), [("bytes", None), ("bytes", 6), ("chars", None)])
def test_real_text_gives_the_merges_of_tokenizers(shared_data, alphabet, limit):
    words = Counter()
    for language in ("code", "de", "ru", "th", "zh"):
        with zstandard.open(shared_data / f"corpus/test/{language}.jsonl.zst", "rt") as lines:
            text = "".join(json.loads(line)["text"] for line in lines)
        words.update(re.findall(r" ?\S{1,200}|\s+", text[:60_000]))
    if alphabet == "bytes":
        table, size = text_table(words), 256
    else:
        table, size = [(list(map(ord, word)), count) for word, count in words.items()], 200_000
    options = {"alphabet_size": size, "merges": 6000, "max_token_length": limit}
    learned = native(table, **options)
    assert len(learned) == 6000
    assert learned == stock(table, **options)


def test_a_pair_that_occurs_over_2_31_times_is_the_first_merge():
    table = text_table({"a" * 1001: 2_200_000, "xy": 5})
    assert native(table, alphabet_size=256, merges=1) == [(A, A)]


def test_huge_counts_are_compared_exactly():
    table = text_table({"ab": 2**60, "cd": 2**60 + 1})
    assert native(table, alphabet_size=256, merges=2) == [(C, D), (A, B)]


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(1, []), (3, [(A, B), (C, D)]), (4, [(A, B), (C, D), (256, 257)])],
)
def test_a_token_may_be_as_long_as_the_limit(limit, expected):
    table = text_table({"abcd": 9})
    assert native(table, alphabet_size=256, merges=9, max_token_length=limit) == expected


@pytest.mark.parametrize("words", [{}, {"": 3}, {"a": 500, "b": 1}])
def test_a_table_without_pairs_gives_no_merges(words):
    learned = learn_merges(*arrays(text_table(words), np.uint8), alphabet_size=256, merges=10**12)
    assert learned.shape == (0, 2)


@pytest.mark.parametrize("alphabet_size", [65_532, 65_533])
def test_the_last_ids_that_fit_16_bits_and_the_first_that_do_not(alphabet_size):
    table = [([alphabet_size - 1] * 8, 1)]
    options = {"alphabet_size": alphabet_size, "merges": 3}
    assert native(table, **options) == naive(table, **options)


def test_word_order_and_threads_change_nothing():
    table = random_table(words=3000, letters=4, longest=30)
    expected = stock(table, alphabet_size=256, merges=500)
    for threads in (1, 2, 7):
        table = [table[word] for word in np.random.default_rng(threads).permutation(len(table))]
        assert native(table, alphabet_size=256, merges=500, threads=threads) == expected


def test_read_only_inputs_are_left_as_they_were():
    table = random_table(words=50, letters=3, longest=9)
    inputs = arrays(table, np.uint8)
    for array in inputs:
        array.flags.writeable = False
    learn_merges(*inputs, alphabet_size=256, merges=20)
    assert all(map(np.array_equal, inputs, arrays(table, np.uint8)))


def test_a_table_too_large_is_refused_before_it_is_read():
    symbols = np.broadcast_to(np.uint8(0), MAX_CELLS)
    with pytest.raises(UserError, match="memory="):
        learn_merges(symbols, np.array([0, MAX_CELLS]), np.array([1]), alphabet_size=256, merges=1)


@pytest.mark.parametrize(
    ("symbols", "offsets", "counts", "cause"),
    [
        ([0, 9], [0, 2], [1], "symbols"),
        ([0, -1], [0, 2], [1], "symbols"),
        ([0, 1], [0, 3], [1], "offsets"),
        ([0, 1], [0, 2], [1, 1], "offsets"),
        ([0, 1], [0, 2, 1], [1, 1], "offsets"),
        ([0, 1], [0, 2], [0], "counts"),
    ],
)
def test_a_malformed_table_is_refused(symbols, offsets, counts, cause):
    with pytest.raises(ValueError, match=cause):
        learn_merges(*map(np.array, (symbols, offsets, counts)), alphabet_size=9, merges=1)
