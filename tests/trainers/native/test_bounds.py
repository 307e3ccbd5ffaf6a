"""Memory is bounded, and running out of room changes no merge."""

import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenloom.trainers.native import learn, shared
from tokenloom.trainers.native.learn import learn_merges
from tokenloom.trainers.native.memory import Sizes, memory_needed
from trainers.native.bpe_oracles import arrays, naive, native, stock
from trainers.native.bpe_tables import cases, random_table, text_table


@contextmanager
def cramped(**changes):
    """Train with less room than usual."""
    for_table = Sizes.for_table
    with mock.patch.object(
        Sizes, "for_table", lambda *sizes, **keys: replace(for_table(*sizes, **keys), **changes)
    ):
        yield


def shared_from(seams):
    return mock.patch.object(shared, "LEAST_PART", seams)


def spy(step):
    return mock.patch.object(learn, step, wraps=getattr(learn, step))


@settings(max_examples=300)
@given(cases(), st.integers(1, 8), st.integers(0, 40), st.integers(1, 5))
def test_any_room_gives_the_same_merges(case, kept_pairs, spare_seams, threads):
    table, options = case
    with cramped(kept_pairs=kept_pairs, spare_seams=spare_seams):
        assert native(table, threads=threads, **options) == naive(table, **options)


@settings(max_examples=150)
@given(cases(), st.sampled_from([3, 1000]), st.sampled_from([0, 100, 10_000]), st.integers(2, 5))
def test_threads_that_share_each_merge_change_nothing(case, kept_pairs, spare_seams, threads):
    table, options = case
    with cramped(kept_pairs=kept_pairs, spare_seams=spare_seams), shared_from(1):
        assert native(table, threads=threads, **options) == naive(table, **options)


@pytest.mark.parametrize("letters", [1, 2, 26])
def test_threads_share_the_merges_of_long_words(letters):
    table = random_table(words=500, letters=letters, longest=300)
    with shared_from(20), mock.patch.object(shared, "_add", wraps=shared._add) as added:
        learned = native(table, alphabet_size=256, merges=300, threads=4)
    assert added.called and learned == native(table, alphabet_size=256, merges=300)


@pytest.mark.parametrize(
    ("room", "taken", "not_taken"),
    [
        ({"kept_pairs": 10**5, "spare_seams": 10**6}, [], ["prune", "pack", "index_pairs"]),
        ({"kept_pairs": 1000, "spare_seams": 10**6}, ["prune"], ["pack", "index_pairs"]),
        ({"kept_pairs": 10**5, "spare_seams": 12_000}, ["prune", "pack"], ["index_pairs"]),
        ({"kept_pairs": 20, "spare_seams": 10**6}, ["prune", "index_pairs"], ["pack"]),
        ({"kept_pairs": 10**5, "spare_seams": 0}, ["pack", "index_pairs"], []),
    ],
    ids=["roomy", "rows fill", "pool fills", "floor too high", "no room for a merge"],
)
def test_each_way_of_making_room_gives_the_merges_of_tokenizers(room, taken, not_taken):
    table = random_table(words=2000, letters=3, longest=30)
    with cramped(**room), spy("prune"), spy("pack"), spy("index_pairs"):
        learned = native(table, alphabet_size=256, merges=300)
        assert all(getattr(learn, step).called for step in taken)
        assert not any(getattr(learn, step).called for step in not_taken)
    assert learned == stock(table, alphabet_size=256, merges=300)


@pytest.mark.parametrize(
    ("letters", "length", "most"),
    [(1, 4096, 1), (2, 4096, 1), (26, 4096, 1), (256, 9, 3), (20_000, 4096, 1), (70_000, 2, 10**9)],
)
def test_random_words_stay_in_bounds_and_are_seldom_indexed(letters, length, most):
    random, words = np.random.default_rng(0), 2**21 // length
    symbols = random.integers(0, letters, words * length, np.uint8 if letters <= 256 else np.int32)
    offsets, counts = np.arange(words + 1) * length, random.integers(1, most + 1, words)
    options = {"alphabet_size": max(letters, 256), "merges": 8000}
    learn_merges(symbols[:length], offsets[:2], counts[:1], **options)  # loads the kernels

    with spy("index_pairs") as indexing:
        tracemalloc.start()  # it sees NumPy's arrays, and the kernels make none
        learn_merges(symbols, offsets, counts, threads=16, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak <= memory_needed(words, len(symbols), **options) <= 1.5 * peak
    assert indexing.call_count <= 5


def test_the_memory_needed_grows_with_the_table():
    needs = [memory_needed(3**n // 9, 3**n, merges=32_000, alphabet_size=256) for n in range(20)]
    assert needs == sorted(needs)


def test_planning_memory_does_not_import_numba():
    script = (
        "import sys; from tokenloom.trainers.native.memory import memory_needed;"
        "memory_needed(1, 2, merges=1, alphabet_size=256); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_progress_is_reported_along_the_way():
    table, reports = text_table({"abcdefgh" * 512: 1}) * 1000, []
    with cramped(spare_seams=10**8):  # so that nothing else makes the loop return
        learned = native(table, alphabet_size=256, merges=99, on_progress=reports.append)
    assert 0 < reports[0] < reports[-1] == len(learned)
    assert reports == sorted(reports)


def test_an_interrupt_during_a_report_ends_the_run():
    interrupt = mock.Mock(side_effect=KeyboardInterrupt)
    inputs = arrays(random_table(words=2000, letters=3, longest=30), np.uint8)
    with cramped(kept_pairs=20), pytest.raises(KeyboardInterrupt):
        learn_merges(*inputs, alphabet_size=256, merges=300, on_progress=interrupt)
    interrupt.assert_called_once()
