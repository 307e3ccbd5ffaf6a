"""Splitting, `drop`, `max_document_bytes` and `max_bytes`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenloom.corpus.batches import MAX_DOCUMENT_BYTES as LIMIT
from tokenloom.corpus.faults import ReadTally

pytestmark = pytest.mark.fast


@settings(max_examples=12)
@given(st.text("ab \n\r.7中🦊。", min_size=1, max_size=30), st.integers(0, 3))
def test_a_long_text_is_split_alike_in_a_file_and_in_a_record(corpus, unit, shift):
    text = "x" * shift + unit * (2_400_000 // len(unit.encode()))
    read = corpus.read(corpus.write("a.txt", text))
    assert "".join(read.texts) == text
    assert (len(read.texts), read.tally.split) == (3, 1)
    assert corpus.read(data=["a", text, "b"]).texts == ["a", *read.texts, "b"]


@pytest.mark.parametrize(
    ("unit", "end", "start"),
    [("one two  ", "one", " two"), ("abcdef\r\n", "\r\n", "abc"), ("中文句子。", "子", "。")],
)
def test_cuts_fall_where_a_pre_token_ends(corpus, unit, end, start):
    def clean(left, right):
        assert len(left) == len(right) == 200
        return left.endswith(end)

    first, second = corpus.texts("a.txt", unit * 130_000, splits_cleanly=clean)[:2]
    assert first.endswith(end)
    assert second.startswith(start)


def test_the_search_for_a_cut_is_bounded(corpus):
    asked = []
    text = "é a.\n1" * 300_000
    pieces = corpus.texts("a.txt", text, splits_cleanly=lambda *sides: asked.append(sides))
    assert "".join(pieces) == text
    assert len(asked) <= 40 * (len(pieces) - 1)


def test_a_document_at_the_limit_stays_whole(corpus):
    assert corpus.read(data=["a " * (LIMIT // 2)]).tally == ReadTally(documents=1)


@pytest.mark.parametrize("inside", ["secret word\n" * 9, "secret word\n" * 15_000, "s" * 5000])
@pytest.mark.parametrize("filler", ["some text ", "xxxxxxxxxx"])
def test_a_match_of_drop_is_never_cut_in_two(corpus, inside, filler):
    before, after, key = filler * (LIMIT // 10 - 5), filler * 9, f"BEGIN {inside} END"
    read = corpus.read(corpus.write("a.txt", before + key + after), drop=("(?s)BEGIN.*?END",))
    assert "".join(read.texts) == before + after
    assert read.tally.dropped_bytes == len(key)


def test_drop_cuts_each_pattern_and_counts_what_it_empties(corpus):
    read = corpus.read(data=["a sk-123 é@x.org b", "sk-9"], drop=(r"sk-\d+", r"\pL+@\S+"))
    assert (read.texts, read.tally.empty, read.tally.dropped_bytes) == (["a   b"], 1, 18)


def test_a_pattern_that_would_backtrack_for_ever_finishes(corpus):
    assert corpus.read(data=["a" * 100_000], drop=("(a+)+b",)).texts == ["a" * 100_000]


@pytest.mark.parametrize("pattern", ["(", "(?<=a)b"])
def test_a_bad_pattern_is_refused(corpus, pattern):
    assert corpus.refusal(drop=(pattern,)).startswith("corpus.drop")


def test_documents_are_shortened_at_a_character_after_dropping(corpus):
    read = corpus.read(data=["ab中文", "abcd", "KEY123xy"], max_document_bytes=4, drop=("KEY123",))
    assert (read.texts, read.tally.shortened) == (["ab", "abcd", "xy"], 1)


@pytest.mark.parametrize("size", [10, LIMIT - 1, 1_500_000])
def test_a_long_document_is_shortened_as_a_whole(corpus, size):
    text = "word " * 600_000
    for read in (
        corpus.read(corpus.write("a.txt", text), max_document_bytes=size),
        corpus.read(data=[text], max_document_bytes=size),
    ):
        assert "".join(read.texts) == text[:size]
        assert read.tally.shortened == 1


@pytest.mark.parametrize(
    ("budget", "kept", "unread"), [(4, "aa bb", 2), (6, "aa bb", 1), (7, "aa bb ccc", 1)]
)
def test_max_bytes_takes_whole_documents_in_name_order(corpus, budget, kept, unread):
    paths = (
        corpus.write("3.jsonl", [{"text": "e"}]),
        corpus.write("2.jsonl", [{"text": "ccc"}, {"text": "d"}]),
        corpus.write("1.jsonl", [{"text": "aa"}, {"text": "bb"}]),
    )
    read = corpus.read(paths, max_bytes=budget)
    assert (read.texts, read.tally.unread_files, len(read.shards)) == (kept.split(), unread, 1)


def test_max_bytes_reads_only_the_start_of_a_long_file(corpus):
    read = corpus.read(corpus.write("a.txt", "word " * 2_000_000), max_bytes=2_500_000)
    assert len(read.texts) == 2
    assert read.tally.stored_bytes < 4_000_000


def test_what_lies_beyond_max_bytes_cannot_fail_the_run(corpus):
    assert corpus.texts("a.jsonl", '{"text": "a"}\n{"text": "bb"}\n{', max_bytes=2) == ["a"]


def test_a_budget_that_holds_no_document_is_an_error(corpus):
    assert "corpus.max_document_bytes" in corpus.failure(corpus.write("a.txt", "abc"), max_bytes=2)


def test_small_documents_are_gathered_into_even_batches(corpus):
    [shard] = corpus.plan(data=["x" * 1000] * 9000)
    assert [len(batch.texts) for batch in shard.batches(ReadTally())] == [4000, 4000, 1000]
