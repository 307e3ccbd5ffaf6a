from hypothesis import given, settings
from hypothesis import strategies as st

from scan.reference import assert_same_counts, count_natively


def test_text_on_either_side_is_counted_apart():
    assert count_natively(["one<s>two <s><s>", "<", "s>"], specials=["<s>"]) == dict.fromkeys(
        ["one", "two", " ", "<", "s", ">"], 1
    )


def test_leftmost_wins_and_then_longest():
    assert count_natively(["abcde"], specials=["ab", "abc", "bcde", "abcdx", ""]) == {"de": 1}


# Few letters make overlaps and shared prefixes common.
@settings(max_examples=200)
@given(
    specials=st.lists(st.text("ab <é中", min_size=1, max_size=4), min_size=1, max_size=6),
    documents=st.lists(st.text("ab <éè中", max_size=100), max_size=4),
)
def test_overlapping_specials(specials, documents):
    assert_same_counts(documents, specials=specials)


def test_thousands_of_specials():
    specials = [f"<unused{number}>" for number in range(0, 10_000, 2)]
    text = "x".join(f"<unused{number}>" for number in range(10_000))
    assert_same_counts([text], split="gpt2", specials=specials)
