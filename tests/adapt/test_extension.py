import copy
from functools import cache

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from adapt.bases import (
    BPES,
    KINDS,
    NEW,
    OLD,
    assert_only_grew,
    base,
    counted,
    ids,
    in_old_ids,
    learn,
    load,
    spec_of,
    total,
)
from support.texts import any_text, invented, read_shared
from tokenloom import UserError
from tokenloom.adapt.extension import check_extendable, learn_tokens
from tokenloom.tokenizer.pipeline import pipeline_of
from tokenloom.tokenizer.steps import pretokens
from trainers.native.bpe_oracles import naive

new_text = st.lists(any_text | st.sampled_from(" ".join(NEW).split()), max_size=6).map(" ".join)


@cache
def extended(kind, *scripts):
    learned = learn(base(kind), NEW, 150 if scripts else 700, scripts=scripts)
    return load(base(kind)), load(learned.spec), learned


@pytest.mark.parametrize("kind", KINDS)
def test_the_count_is_exact_and_the_base_is_not_changed(kind):
    before = copy.deepcopy(base(kind))
    old, _, learned = extended(kind)
    assert len(learned.pieces) == 700
    assert_only_grew(before, learned)
    assert base(kind) == before
    assert all(index < old.get_vocab_size() for each in learned.pieces.values() for index in each)


@pytest.mark.parametrize("kind", BPES)
def test_the_merges_are_those_of_a_naive_continued_bpe(kind):
    spec, old = base(kind), load(base(kind))
    splitter = pipeline_of(spec).splitter()
    text = " ".join(" ".join(OLD[:8]).split())  # of symbols that the base knows
    table = [([t.id for t in old.model.tokenize(word)], 1) for word in pretokens(splitter, text)]
    expected = naive(table, alphabet_size=old.get_vocab_size(), merges=60)
    model = learn(spec, [text], 60).spec.model
    assert [tuple(map(model.vocabulary.get, pair)) for pair in model.merges[-60:]] == expected


@pytest.mark.parametrize("kind", ["bytes", "whole words", "unsplit"])
@settings(max_examples=60)
@given(text=new_text)
def test_new_tokens_only_join_old_ones(kind, text):
    old, new, learned = extended(kind)
    assert in_old_ids(learned, ids(new, text)) == ids(old, text)
    assert new.decode(ids(new, text), False) == old.decode(ids(old, text), False)


def test_the_order_of_words_and_the_threads_change_nothing():
    words = counted(base("bytes"), invented("zh", 1500))
    order = np.random.default_rng(0).permutation(len(words.counts))
    shuffled = words.with_rows(words.texts.take(order), order)
    one = learn_tokens(base("bytes"), words, new_tokens=300, threads=1)
    assert learn_tokens(base("bytes"), shuffled, new_tokens=300, threads=3) == one


def test_a_base_without_a_split_learns_no_token_across_words():
    old, new, learned = extended("unsplit")
    tokens = [new.id_to_token(index) for index in learned.pieces]
    assert not [token for token in tokens if "▁" in token.lstrip("▁") or "<0x" in token]
    assert not learned.spec.splits
    assert new.decode(ids(new, "🦊")) == "🦊"
    han = new.token_to_id("一")
    assert [old.id_to_token(i) for i in learned.pieces[han]] == ["<0xE4>", "<0xB8>", "<0x80>"]


def test_a_character_competes_with_merges_by_the_tokens_it_saves():
    texts = ["龍"] * 3 + ["qz"] * 5 + ["虎"] * 2
    spec = base("unsplit").replace(normalizers=())
    learned = learn(spec, texts, 3)
    assert list(map(load(learned.spec).id_to_token, learned.pieces)) == ["龍", "qz", "虎"]


@pytest.mark.parametrize("kind", ["prefix", "suffix", "unigram", "wordpiece"])
def test_unknown_characters_become_tokens(kind):
    texts = invented("ru", 20)
    learned = learn(base(kind), texts, 200)
    assert 0 in ids(load(base(kind)), texts[0])
    assert 0 not in ids(load(learned.spec), " ".join(texts))
    assert "can't spell" in learn(base(kind), texts, 5).notes[0]


@pytest.mark.parametrize("kind", ["unigram", "wordpiece"])
def test_pieces_shorten_known_text(kind):
    assert total(learn(base(kind), OLD, 300).spec, OLD) < 0.9 * total(base(kind), OLD)


def test_t5_keeps_its_scores_and_only_joins_its_pieces():
    spec, old = base("t5"), load(base("t5"))
    learned = learn(spec, OLD, 300)
    new, scores = load(learned.spec), learned.spec.model.scores
    assert (learned.spec.model.entries[:-300], scores[:-300]) == (
        spec.model.entries,
        spec.model.scores,
    )
    known = {index: parts for index, parts in learned.pieces.items() if 2 not in parts}
    for index, parts in known.items():
        assert scores[index] == pytest.approx(sum(scores[part] for part in parts), abs=1e-3)
    words = [word for word in set(" ".join(NEW + OLD).split()) if 2 not in ids(old, word)]
    assert len(known) > 250 and len(words) > 1000
    for word in words:  # sorted, since the pieces of a run such as ---- tie in any order
        assert sorted(in_old_ids(learned, ids(new, word))) == sorted(ids(old, word))


def test_a_merge_whose_result_exists_is_passed_over():
    _, new, learned = extended("whole words")
    assert ("Ð", "°") not in learned.spec.model.merges  # the commonest pair
    assert new.encode("а аа").tokens == ["Ð°", "ĠÐ°Ð°"]


def test_no_new_token_holds_an_added_token():
    tokenizer = load(base("bytes"))
    tokenizer.add_tokens(["qzq"])
    spec = spec_of(tokenizer)
    learned = learn(spec, ["xqzqx qzq"] * 9 + invented("ru", 1), 20)
    assert_only_grew(spec, learned)
    assert not [t for t in map(load(learned.spec).id_to_token, learned.pieces) if "qzq" in t]


def test_a_byte_that_smollm2_lacks_is_learned_or_reported():
    texts, old = ["a\x04b"] * 3 + invented("ru", 1), load(base("smollm2"))
    assert old.decode(ids(old, "a\x04b")) == "ab"
    learned = learn(base("smollm2"), texts, 10)
    new = load(learned.spec)
    assert new.decode(ids(new, "a\x04b")) == "a\x04b"
    assert learned.pieces[ids(new, "\x04")[0]] == ()
    assert r"'\x04'" in learn(base("smollm2"), texts, 10, scripts=["Cyrillic"]).notes[0]


@pytest.mark.parametrize("script", ["Cyrillic", "Han"])
@pytest.mark.parametrize("kind", ["bytes", "unsplit", "unigram", "wordpiece"])
@settings(max_examples=30)
@given(text=new_text)
def test_with_scripts_other_text_keeps_its_ids(kind, script, text):
    old, new, learned = extended(kind, script)
    other = regex.sub(rf"\p{{Script={script}}}", "", text)
    assert ids(new, other) == ids(old, other)
    assert len(learned.pieces) == 150


# The bounds are bpe-continue's tokens on the same text, from scripts/benchmarks/extend.py.
@pytest.mark.parametrize(
    ("language", "script", "peer"), [("ru", "Cyrillic", 85_146), ("zh", "Han", 140_364)]
)
def test_smollm2_on_real_text(shared_data, language, script, peer):
    spec, test = base("smollm2"), shared_data / "corpus/test"
    words = counted(spec, read_shared(shared_data / "corpus/train", language))
    free = learn_tokens(spec, words, new_tokens=4000)
    assert_only_grew(spec, free)
    assert total(free.spec, read_shared(test, language)) <= 1.005 * peer

    kept = learn_tokens(spec, words, new_tokens=4000, scripts=[script])
    assert total(kept.spec, read_shared(test, language)) <= 1.05 * peer
    others = [
        regex.sub(rf"\p{{Script={script}}}", "", text[:300]) for text in read_shared(test)[::15]
    ]
    old, new = (load(each).encode_batch_fast(others) for each in (spec, kept.spec))
    assert [each.ids for each in new] == [each.ids for each in old]


def test_too_small_a_corpus_says_what_it_supplies():
    spec = base("bytes")
    supplied = len(ids(load(spec), "qzxjvk")) - 1
    with pytest.raises(UserError, match=rf"only {supplied} new tokens.*new_tokens={supplied}\."):
        learn(spec, ["qzxjvk"], 50)
    assert len(learn(spec, ["qzxjvk"], supplied).pieces) == supplied
    with pytest.raises(UserError, match="only 0 new tokens in Greek"):
        learn(spec, NEW, 50, scripts=["Greek"])


def test_what_cannot_be_extended_is_refused():
    words = Tokenizer(models.WordLevel({"a": 0}, unk_token="a"))
    with pytest.raises(UserError, match="WordLevel"):
        check_extendable(spec_of(words), [])
    with pytest.raises(UserError, match="Did you mean Cyrillic"):
        check_extendable(base("bytes"), ["Cyrilic"])
