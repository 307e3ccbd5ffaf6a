import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tokenloom.encode.merges import apply_merges, index_merges
from tokenloom.trainers.native.learn import guided_merges
from trainers.native.bpe_oracles import arrays, naive, native
from trainers.native.bpe_tables import cases, random_table


def guided(table, allows=lambda left, right: True, **sizes):
    return list(guided_merges(*arrays(table), allows=allows, **sizes))


@settings(max_examples=60)
@given(case=cases())
def test_with_nothing_refused_the_merges_are_the_naive_ones(case):
    table, sizes = case[0], {key: case[1][key] for key in ("alphabet_size", "merges")}
    assert [merge[:2] for merge in guided(table, **sizes)] == naive(table, **sizes)


def test_a_table_that_outgrows_its_rows_and_its_pool():
    table = random_table(words=3000, letters=40, longest=30)
    sizes = {"alphabet_size": 300, "merges": 30_000}
    assert [merge[:2] for merge in guided(table, **sizes)] == native(table, **sizes)


def test_refused_pairs_do_not_crowd_out_a_rare_one():
    table = [([left, right], 9) for left in range(100) for right in range(100)] + [([100, 101], 2)]
    merges = guided(table, lambda left, right: left == 100, alphabet_size=102, merges=5)
    assert merges == [(100, 101, 2)]


@settings(max_examples=60)
@given(st.lists(st.text("abc", min_size=1, max_size=25), min_size=1), st.randoms())
def test_encoding_is_that_of_tokenizers_in_any_order_of_merges(words, random):
    # Every pair of these is a merge, so most tokens can be made in several ways.
    parts = ["a", "b", "c", "aa", "ab", "bc", "ca", "aab", "abc"]
    merges = [(left, right) for left in parts for right in parts]
    random.shuffle(merges)
    ids = {token: i for i, token in enumerate(dict.fromkeys([*parts, *map("".join, merges)]))}
    model = {"type": "BPE", "vocab": ids, "merges": merges}
    expected = Tokenizer.from_str(json.dumps({"model": model})).encode_batch_fast(words)
    index = index_merges(np.array([(ids[a], ids[b], ids[a + b]) for a, b in merges]))
    symbols = np.array([ids[letter] for letter in "".join(words)])
    tokens, lengths = apply_merges(index, symbols, np.array([len(word) for word in words]))
    assert tokens.tolist() == [token for each in expected for token in each.ids]
    assert lengths.tolist() == [len(each) for each in expected]
