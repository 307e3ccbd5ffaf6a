import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapt.bases import KINDS, OLD, assert_only_grew, base, ids, in_old_ids, load
from tokenloom.adapt.extension import add_terms


def assert_one_token(tokenizer, term):
    assert len(ids(tokenizer, term)) == 1
    assert len(ids(tokenizer, f"a {term} a")) == 2 * len(ids(tokenizer, "a")) + 1


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(terms=st.lists(st.text("abthñж", min_size=2, max_size=9), min_size=1, max_size=6))
def test_each_term_is_one_token_at_the_start_and_in_running_text(kind, terms):
    learned = add_terms(base(kind), terms)
    assert_only_grew(base(kind), learned)
    tokenizer = load(learned.spec)
    for term in terms:
        assert_one_token(tokenizer, term)
    assert add_terms(learned.spec, terms).pieces == {}


def test_gpt2_decodes_an_added_word_and_its_neighbours_get_no_longer():
    learned = add_terms(base("gpt2"), ["mañana", "nation", "tokenloom", "ation"])
    old, new = load(base("gpt2")), load(learned.spec)
    assert_only_grew(base("gpt2"), learned)
    assert new.decode(ids(new, "mañana, y mañana")) == "mañana, y mañana"
    assert_one_token(new, "mañana")
    assert new.encode(" tokenloom").tokens == ["Ġtokenloom"]
    assert ids(new, "the international plan") == ids(old, "the international plan")
    assert in_old_ids(learned, ids(new, OLD[0])) == ids(old, OLD[0])
    assert "helpers" in learned.notes[0] and "' mañ'" in learned.notes[0]


def test_t5_keeps_the_spaces_around_an_added_word():
    learned = add_terms(base("t5"), ["zorb", "你好"])
    old, new = load(base("t5")), load(learned.spec)
    assert new.encode("two zorbs roll").tokens == ["▁two", "▁zorb", "s", "▁roll", "</s>"]
    assert new.decode(ids(new, "two zorbs roll")) == "two zorbs roll"
    assert ids(new, "absorb zoo") == ids(old, "absorb zoo")
    assert new.encode("a你好").tokens[-2] == "你好"


@pytest.mark.parametrize(
    ("kind", "term", "why"),
    [
        ("bytes", "New York", "the split cuts it into 'New' ' York'"),
        ("bytes", "a<unk>", "it holds the added token '<unk>'"),
        ("bytes", "<unk>", "it is an added token"),
        ("wordpiece", " ", "the text pipeline drops it"),
        ("wordpiece", "a" * 101, "WordPiece takes words of up to 100 characters"),
    ],
)
def test_a_term_that_cannot_be_one_token_is_named(kind, term, why):
    learned = add_terms(base(kind), [term])
    assert learned.notes == (f"These words can't be one ordinary token: {term!r} ({why}).",)
    assert learned.pieces == {}


def test_a_base_without_a_split_takes_a_phrase_but_no_spelling_of_a_byte():
    spec = base("unsplit").replace(normalizers=base("unsplit").normalizers[1:])
    learned = add_terms(spec, ["New York", "<0xab>"])
    new = load(learned.spec)
    assert_one_token(new, "New York")
    assert "'<0xab>' (its spelling is taken" in learned.notes[0]
    assert new.decode(ids(new, "<0xab>")) == "<0xab>"
