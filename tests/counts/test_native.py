import random
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from scan.reference import count_natively, drain_as_counter, named_pipeline
from tokenloom.counts.native import NativeCounter


def new_counter():
    return NativeCounter(named_pipeline("gpt2"), [])


def batch(documents):
    return pa.array(documents, pa.large_string())


def numbers(count):
    """Words with a pattern, short and long, each a document."""
    return [str(number).zfill(number % 40) for number in range(count)]


def test_counts_survive_growth_and_add_up_over_batches():
    words = numbers(100_000)
    drawn = words + random.Random(0).choices(words[:3000], k=100_000)
    random.Random(1).shuffle(drawn)
    counter = new_counter()
    for start in range(0, len(drawn), 70_000):
        counter.add(batch(drawn[start : start + 70_000]))
    assert list(drain_as_counter(counter).items() ^ Counter(drawn).items())[:5] == []


def test_words_that_differ_only_in_length_or_in_one_byte():
    words = ["\0" * size for size in range(1, 70)]
    words += ["a" * at + "b" + "a" * (size - at) for size in range(70) for at in range(size + 1)]
    assert count_natively(words * 2, split="gpt2") == dict.fromkeys(words, 2)


def test_words_of_several_megabytes():
    long, other = "a" * 5_000_000, "a" * 2_500_000 + "b" + "a" * 2_499_999
    counted = count_natively([long, other, long])
    assert (len(counted), counted[long], counted[other]) == (2, 2, 1)


def test_a_slice_counts_only_its_own_rows():
    counter = new_counter()
    counter.add(batch(["before", "one", "", "two", "after"]).slice(1, 3))
    assert drain_as_counter(counter) == {"one": 1, "two": 1}


@pytest.mark.parametrize("documents", [[], [""], [""] * 1000])
def test_no_text_gives_no_words(documents):
    assert count_natively(documents) == {}


@pytest.mark.parametrize("texts", [pa.array(["small offsets"]), batch(["text", None])])
def test_other_arrays_are_refused(texts):
    with pytest.raises(ValueError, match="large_string without nulls"):
        new_counter().add(texts)


def test_drain_leaves_the_counter_empty_and_usable():
    counter = new_counter()
    counter.add(batch(["one"]))
    words, counts = counter.drain()
    assert counter.nbytes == 0
    counter.add(batch(["two"]))
    assert drain_as_counter(counter) == {"two": 1}
    assert (words.type, words.to_pylist(), counts.dtype) == (pa.large_binary(), [b"one"], np.int64)


def test_peak_memory_is_as_documented():
    count_natively(["a"], split="gpt2")  # loads the kernels
    texts, working_memory = batch(numbers(800_000)), 4 << 20
    counter = new_counter()
    tracemalloc.start()
    try:
        counter.add(texts)
        held, peak_of_add = tracemalloc.get_traced_memory()
        nbytes = counter.nbytes
        tracemalloc.reset_peak()
        counter.drain()
        _, peak_of_drain = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held == pytest.approx(nbytes, rel=0.01)
    assert peak_of_add <= 1.5 * nbytes + working_memory
    assert peak_of_drain <= 2 * nbytes


def test_counters_on_several_threads_share_nothing_that_changes():
    documents = [f"Word {number}<s>ﬁn" for number in range(30_000)]

    def count(_):
        return count_natively(documents, split="deepseek", normalizer="nfkc", specials=["<s>"])

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(count, range(4)))
    alone = count(None)
    assert [result == alone for result in results] == [True] * 4
