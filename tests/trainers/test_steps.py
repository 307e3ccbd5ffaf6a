"""`model.reclaim_steps`: fewer tokens from the same slots, in a file that other runtimes follow."""

import pytest
from hypothesis import given

from support.runs import backend, manifest, merges
from support.runtimes import tiktoken_ids
from support.texts import ENGLISH, SMALL, any_text
from tokenloom import UserError, export, extend, prune

KEYS = {"vocab_size": 1500, "model": {"reclaim_steps": True}}


@pytest.fixture(scope="module")
def reclaimed(train):
    return train(ENGLISH, **KEYS)


def tokens(result):
    return sum(map(len, backend(result).encode_batch(ENGLISH)))


def test_steps_give_their_slots_to_whole_words(train, reclaimed):
    plain = train(ENGLISH, vocab_size=1500)
    before, after = (backend(each).get_vocab().keys() for each in (plain, reclaimed))
    assert len(after) == 1500 and tokens(reclaimed) < 0.99 * tokens(plain)
    assert manifest(reclaimed)["training"]["reclaimed_slots"] == len(before - after)
    assert len(merges(reclaimed)) < len(merges(plain))


@given(text=any_text)
def test_it_is_lossless(reclaimed, text):
    tokenizer = backend(reclaimed)
    assert tokenizer.decode(tokenizer.encode(text).ids, skip_special_tokens=False) == text


def test_tiktoken_gives_the_same_ids(reclaimed, tmp_path):
    ranks = export(tokenizer=reclaimed.path, format="tiktoken", out=tmp_path / "ranks")
    expected = [each.ids for each in backend(reclaimed).encode_batch(ENGLISH)]
    assert tiktoken_ids(ranks.path, ENGLISH) == expected


def test_it_keeps_to_words_and_ban_and_can_be_adapted(train, reclaimed, tmp_path):
    words = ["interpreters", "exceptionally", "Zyxxy"]
    tokenizer = backend(train(ENGLISH, words=words, ban=["tion$"], **KEYS))
    assert tokenizer.get_vocab_size() == 1500
    assert [len(tokenizer.encode(f" {word}")) for word in words] == [1, 1, 1]
    assert not [token for token in tokenizer.get_vocab() if token.endswith("tion")]
    keys = {"base": reclaimed.path, "weights": False}
    wider = extend(SMALL, new_tokens=50, out=tmp_path / "wider", **keys)
    smaller = prune(ENGLISH, vocab_size=1200, out=tmp_path / "smaller", **keys)
    assert tokens(wider) <= tokens(reclaimed) < tokens(smaller)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": {"reclaim_steps": True, "alphabet": "chars"}}, r"needs model\.alphabet=bytes"),
        ({**KEYS, "runtimes": ["llama.cpp"]}, r"adds: model\.reclaim_steps=false"),
    ],
)
def test_what_cannot_follow_it_is_refused(train, keys, message):
    with pytest.raises(UserError, match=message):
        train(SMALL, **keys)
