import pytest

from adapt.bases import OLD, assert_only_grew, base, ids, load, spec_of
from tokenloom.adapt.extension import add_terms
from tokenloom.tokenizer.renumbering import with_every_id


def test_pythias_added_tokens_keep_their_ids():
    learned = add_terms(base("pythia"), ["zorb"])
    assert_only_grew(base("pythia"), learned)
    assert ids(load(learned.spec), "  ") == [50276]
    assert min(learned.pieces) == 50277


@pytest.mark.parametrize("kind", ["bytes", "unsplit", "unigram", "wordpiece"])
def test_listing_every_id_changes_no_ids(kind):
    old = load(base(kind))
    old.add_special_tokens(["<tool>"])
    old.add_tokens(["zorb"])
    spec = with_every_id(spec_of(old))
    new, text = load(spec), f"{OLD[0]} <tool> zorbs ж"
    assert new.get_vocab(with_added_tokens=False) == old.get_vocab()
    assert with_every_id(spec) == spec
    assert ids(new, text) == ids(old, text)
    old.encode_special_tokens = new.encode_special_tokens = True
    assert ids(new, text) == ids(old, text)


@pytest.mark.parametrize("kind", ["bytes", "unigram"])
def test_unused_ids_are_filled(kind):
    spec, size = base(kind), load(base(kind)).get_vocab_size()
    far = spec.added_tokens[0].with_text("<far>").with_id(size + 3)
    new = load(with_every_id(spec.replace(added_tokens=[*spec.added_tokens, far])))
    assert ids(new, "<far>") == [size + 3]
    assert sorted(new.get_vocab().values()) == list(range(size + 4))
    filler = new.id_to_token(size)
    assert ids(new, filler) == ids(load(spec), filler)
