import json
import pickle
import random
import re
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from support.runs import backend, file_bytes, manifest, merges, spec, stock_merges
from support.texts import SMALL, any_text, invented
from tokenloom import UserError, with_dropout

BARE = {"chat": "none", "specials": {"bos": None, "eod": None, "pad": None}}
CHARS = {"name": "bpe", "alphabet": "chars"}
MODELS = {"bytes": "bpe", "chars": CHARS, "unigram": "unigram", "wordpiece": "wordpiece"}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def learned(result):
    tokenizer, added = backend(result), {t["content"] for t in spec(result)["added_tokens"]}
    tokens = [token for token in tokenizer.get_vocab() if token not in added]
    return {tokenizer.decoder.decode([t]) for t in tokens if not t.startswith("<0x") or len(t) != 6}


def with_keys(model, **keys):
    return ({"name": model} if isinstance(model, str) else model) | keys


@every_model
def test_the_size_is_exact_and_every_run_gives_one_file(train, model):
    keys = {"model": model, "vocab_size": 1111, "specials": {"reserved": 7}}
    runs = [train(random.Random(seed).sample(SMALL, len(SMALL)), **keys) for seed in range(3)]
    assert len(runs[0].tokenizer) == 1111
    assert len({file_bytes(run) for run in runs}) == 1


@pytest.mark.parametrize("model", ["unigram", "wordpiece"])
def test_ties_fall_the_same_way_on_every_run(train, model):
    texts = invented("zh", 30, word_length=(2, 5)) + ["one two three four"] * 2
    assert len({file_bytes(train(texts, model=model, vocab_size=900)) for _ in range(6)}) == 1


# Few letters make ties and overlapping pairs common.
@pytest.mark.parametrize("split", ["gpt2", "llama3", "qwen2", "qwen35", "o200k", "deepseek"])
@settings(max_examples=5)
@given(
    texts=st.lists(st.text("ab 1\n", min_size=1, max_size=30) | any_text.filter(bool), min_size=8)
)
def test_both_engines_give_the_merges_of_direct_training(train, split, texts):
    texts = [text.replace("<|unk|>", "u") for text in texts]
    run = partial(train, texts, pre_tokenizer=split, vocab_size=300, allow_smaller=True, **BARE)
    reference, native = run(engine="tokenizers"), run(engine="native")
    assert merges(reference) == stock_merges(texts, 300, split)
    assert file_bytes(native) == file_bytes(reference)


@pytest.mark.parametrize("model", [CHARS, {"name": "wordpiece"}])
def test_both_engines_agree_on_characters(train, model):
    model = model | {"character_coverage": 0.98, "max_token_length": 5, "min_frequency": 3}
    reference, native = (train(SMALL, model=model, engine=e) for e in ("tokenizers", "native"))
    assert file_bytes(native) == file_bytes(reference)


def test_bpe_on_characters_has_the_merges_of_direct_training(train):
    stock = Tokenizer(models.BPE())
    stock.pre_tokenizer = pre_tokenizers.Split(" ", "isolated")
    texts = invented("ru", 20)
    stock.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=300, show_progress=False))
    model = CHARS | {"character_coverage": 1}
    ours = train(texts, model=model, pre_tokenizer={"pattern": " "}, vocab_size=556, **BARE)
    assert merges(ours) == json.loads(stock.to_str())["model"]["merges"]


@pytest.mark.parametrize("model", ["bpe", CHARS, "unigram"])
def test_unseen_characters_survive(train, model):
    tokenizer = train(["red green blue"], model=model).tokenizer
    ids = tokenizer.encode("red 7 Zoë 🦊")
    assert tokenizer.decode(ids, skip_special_tokens=True) == "red 7 Zoë 🦊"


def test_a_size_too_small_for_a_unigram_is_refused_once(train):
    with pytest.raises(UserError, match=r"at least \d+") as caught:
        train(["ab ab"], model="unigram", vocab_size=100)
    least = int(re.search(r"at least (\d+)", str(caught.value))[1])
    assert (
        len(train(["aa aa"], model="unigram", vocab_size=least, allow_smaller=True).tokenizer) > 290
    )


def test_an_impossible_size_says_what_is_possible(train):
    with pytest.raises(UserError, match="at least 256"):
        train(["red green blue"], vocab_size=100, **BARE)
    with pytest.raises(UserError, match=r"only 266 tokens.*allow_smaller"):
        train(["red green blue"], vocab_size=5000, **BARE)
    smaller = train(["red green blue"], vocab_size=5000, allow_smaller=True, **BARE)
    assert len(smaller.tokenizer) == 266
    assert "only 266" in manifest(smaller)["notes"][0]
    with pytest.raises(UserError, match="character_coverage"):
        train(SMALL, vocab_size=300, model=CHARS | {"character_coverage": 1})
    with pytest.raises(UserError, match="No word is left"):
        train(["red"], thinning=10**12)


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
@pytest.mark.parametrize("limit", [1, 2, 4])
def test_the_longest_token_is_as_long_as_the_limit(train, engine, limit):
    result = train(["abcd"] * 9, model={"max_token_length": limit}, engine=engine, **BARE)
    assert max(map(len, spec(result)["model"]["vocab"])) == limit


def test_the_limit_on_characters_counts_characters(train):
    for model in (CHARS, "unigram"):
        result = train(invented("ru", 20), model=with_keys(model, max_token_length=3))
        assert max(map(len, learned(result))) == 3


@every_model
def test_special_text_is_not_learned(train, model):
    result = train(["one<|endoftext|>two"] * 50, model=model)
    assert not [token for token in learned(result) if len(token) > 1 and set(token) & set("<|>dfx")]


def test_a_character_left_out_does_not_join_its_neighbours(train):
    texts = [f"a{chr(0x4E00 + index)}b" for index in range(50)] + ["a b"] * 2000
    result = train(texts, model=CHARS | {"character_coverage": 0.98})
    assert {token for token in learned(result) if len(token) > 1} == {" b"}


@pytest.mark.parametrize("model", [CHARS, "unigram"])
def test_text_that_looks_like_a_byte_or_a_special_stays_text(train, model):
    texts = ["<0x41> <0xe4> a</s>b"] * 30 + [f"<0x41>{n} x{n}<0x41>" for n in range(30)]
    result = train(texts, model=model, pre_tokenizer={"pattern": r"\s"}, specials={"eos": "</s>"})
    tokenizer = result.tokenizer
    ids = tokenizer.encode("<0x41> <0xe4> <0x42> a</s>", split_special_tokens=True)
    assert tokenizer.eos_token_id not in ids
    assert tokenizer.decode(ids) == "<0x41> <0xe4> <0x42> a</s>"


def test_marks_stay_with_their_letters(train):
    words = ["किताब", "தமிழ்", "น้ำดื่ม"]
    tokenizer = train(words * 200).tokenizer
    assert [len(tokenizer.encode(word)) for word in words] == [1, 1, 1]


def test_drop_keeps_a_secret_out(train):
    key = "qzjxkvbwqzjxkvbwmmfpgyhd"
    texts = SMALL + [f"token {key} here"] * 40
    assert f" {key}" in learned(train(texts, vocab_size=2000))
    dropped = train(texts, vocab_size=2000, corpus={"drop": ["[a-z]{24}"]})
    assert not [
        token for token in learned(dropped) if len(token.strip()) > 3 and token.strip() in key
    ]


@every_model
def test_min_frequency_goes_by_real_occurrences(train, model):
    rows = [{"text": text, "lang": "big"} for text in SMALL]
    rows += [
        {"text": "Zqxjvkw", "lang": "small"},
        {"text": "Wyzzyq.Wyzzyq:Wyzzyq", "lang": "small"},
    ]
    keys = {"corpus": {"group_by": "lang"}, "mix": {"weights": {"big": 1, "small": 1}}}
    keys["pre_tokenizer"] = "gpt2"
    guarded = train(rows, model=with_keys(model, min_frequency=2), vocab_size=900, **keys)
    assert len(guarded.tokenizer) == 900
    assert not [token for token in learned(guarded) if len(token) > 1 and token in "Zqxjvkw"]
    if model != "unigram":  # its trainer seeds only pieces that several distinct words share
        assert "Wyzzyq" in learned(guarded)
        assert "Zqxjvkw" in learned(train(rows, model=model, vocab_size=900, **keys))


def test_min_frequency_keeps_a_word_that_the_mix_scales_down(train):
    rows = [{"text": "ab", "lang": "x"}] * 8 + [{"text": "c", "lang": "y"}] * 2
    keys = {"corpus": {"group_by": "lang"}, "mix": {"weights": {"x": 1, "y": 3}}}
    assert merges(train(rows, model={"min_frequency": 8}, **keys)) == [["a", "b"]]
    assert merges(train(rows, model={"min_frequency": 9}, **keys)) == []


def test_wordpiece_has_a_word_limit_and_reports_unknowns(train):
    texts = ["a" * 101, "know , ok ?"]
    limited = train(texts, recipe="bert")
    assert limited.tokenizer.tokenize("a" * 101) == ["[UNK]"]
    assert "1 of the 5 tokens measured are unknown." in manifest(limited)["notes"]
    tokenizer = train(texts, recipe="bert", model={"max_word_length": 200}).tokenizer
    assert tokenizer.decode(
        tokenizer.encode(" ".join(texts)), skip_special_tokens=True
    ) == " ".join(texts)


def test_wordpiece_keeps_spaces_and_hashes_under_the_default_split(train):
    text = "### A title\n\n  two  spaces ## and\n#### more#"
    tokenizer = train([text, "##a # a##"] * 3, model="wordpiece").tokenizer
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("model", ["bpe", CHARS, "unigram"])
def test_words_stay_apart_under_a_split_that_drops_spaces(train, model):
    tokenizer = train(SMALL, model=model, pre_tokenizer="bert", vocab_size=900).tokenizer
    assert tokenizer.decode(tokenizer.encode("the  object, né")) == "the object , né"
    assert len(tokenizer.encode("the")) == 1


def test_dropout_varies_the_ids_and_is_never_stored(train, tmp_path):
    tokenizer, text = train(SMALL, vocab_size=900).tokenizer, SMALL[0]
    plain = tokenizer.encode(text)
    noisy = pickle.loads(pickle.dumps(with_dropout(tokenizer, 0.3)))  # as a DataLoader does
    assert len(noisy.encode(text)) > len(plain)
    assert noisy.decode(noisy.encode(text)) == text
    assert tokenizer.encode(text) == plain
    noisy.save_pretrained(tmp_path)
    assert spec(tmp_path)["model"]["dropout"] is None
    with pytest.raises(UserError, match="needs a BPE"):
        with_dropout(train(SMALL[:3], model="wordpiece").tokenizer)
