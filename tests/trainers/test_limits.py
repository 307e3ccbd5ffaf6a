"""`ban`, `model.max_token_characters`, `model.min_documents` and `word_sets`, in every method."""

import re
from collections import Counter
from itertools import chain

import pytest
from xxhash import xxh3_64_intdigest

from support.runs import backend, file_bytes, merges
from support.texts import SMALL, invented
from tokenloom import UserError
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.trainers.methods import METHODS

LONE = " Quixby 龘龘" * 300
ROWS = [{"text": text, "g": "ab"[at % 2]} for at, text in enumerate([*SMALL, LONE])]
SIZES = {"char": 330, "word": 100, "suffix_bpe": 900}


@pytest.fixture(scope="module")
def counts(count):
    return count(ROWS, corpus={"group_by": "g"}, model={"min_documents": 3}).path


def learned(result):
    """The texts of the tokens that are longer than a byte."""
    tokens = TokenizerSpec.read(result.path / "tokenizer.json").ordinary_tokens.values()
    return [token.data for token in tokens if len(token.data) > 1]


@pytest.mark.parametrize("name", [name for name in METHODS if name != "byte"])
def test_every_method_keeps_to_all_limits_and_fills_its_slots(train, counts, name):
    model = {"name": name, "min_documents": 3, "max_token_characters": 6}
    model |= {"ratios": {"a": 1, "b": 1}} if name == "parity_bpe" else {}
    size = SIZES.get(name, 700)
    result = train(counts=counts, model=model, vocab_size=size, ban=["he", "^in$"])
    tokenizer, suffixed = backend(result), name == "suffix_bpe"
    assert tokenizer.get_vocab_size() == size
    texts = [data.removesuffix(b" ") if suffixed else data for data in learned(result)]
    shown = [data.decode(errors="replace") for data in texts]
    assert [text for text in shown if re.search("he|^in$", text)] == []
    assert max(len(data.decode(errors="ignore")) for data in texts) <= 6
    if "wordpiece" not in name:  # whose alphabet must have every character
        documents = [row["text"].encode() for row in ROWS]
        rare = [d for d in texts if len(d) > 1 and sum(d in each for each in documents) < 3]
        assert rare == []
    assert not any("Quix" in text for text in shown)
    if "word" not in name:
        assert tokenizer.decode(tokenizer.encode(f"in the{LONE[:20]}").ids) == f"in the{LONE[:20]}"


def test_without_limits_those_tokens_are_learned(train, counts):
    assert {b"in", b" the", b" Quixby"} <= set(learned(train(counts=counts, vocab_size=700)))


def test_a_banned_token_leaves_longer_ones_another_way_and_the_run_repeats(train, counts, tmp_path):
    (tmp_path / "ban.txt").write_bytes("\ufeff^in$\r\n\r\n^ t$\r\n".encode())
    result = train(counts=counts, vocab_size=700, ban=tmp_path / "ban.txt")
    assert {b"ing", b" the"} <= set(learned(result)) and not {b"in", b" t"} & set(learned(result))
    (tmp_path / "ban.txt").unlink()
    assert file_bytes(train(config=result.path / "config.yaml")) == file_bytes(result)


def test_a_ban_that_matches_nothing_changes_nothing(train, counts):
    free, banned = (train(counts=counts, vocab_size=600, ban=ban) for ban in (None, ["zzzz"]))
    assert merges(free) == merges(banned)


def test_a_token_of_a_bpe_is_used_in_enough_documents_or_is_only_a_step(train, counts):
    result = train(counts=counts, vocab_size=900, model={"min_documents": 3})
    encodings = backend(result).encode_batch([row["text"] for row in ROWS])
    documents = Counter(token for each in encodings for token in set(each.tokens))
    made, parts = ["".join(pair) for pair in merges(result)], {*chain(*merges(result))}
    assert all(documents[t] >= 3 or (t in parts and not documents[t]) for t in made)


def test_held_out_documents_do_not_count(train):
    texts = invented("en", 3600)
    held = sorted(texts, key=lambda text: xxh3_64_intdigest(f"{text}{LONE}".encode()))
    spoiled = [f"{text}{LONE}" for text in (held[0], held[-1], held[-2])]
    keys = {"vocab_size": 400, "model": {"min_documents": 3}}
    assert b" Quixby" not in learned(train(texts + spoiled, **keys))
    assert b" Quixby" in learned(train(texts + spoiled, corpus={"holdout": 0}, **keys))


def test_a_length_in_characters_is_the_same_for_every_script(train):
    fitting, longer = ["word", "мира", "你好世界"], ["quick", "текст", "今天天气好"]
    tokenizer = backend(train(fitting + longer, model={"max_token_characters": 4}))
    assert [len(tokenizer.encode(word).ids) == 1 for word in fitting + longer] == [
        *(True, True, True, False, False, False)
    ]


def test_a_banned_character_is_left_to_byte_fallback_or_refused(train, counts):
    keys = {"counts": counts, "vocab_size": 700, "ban": [r"\p{Han}"]}
    tokenizer = backend(train(model={"alphabet": "chars"}, **keys))
    assert tokenizer.encode("龘").tokens == ["<0xE9>", "<0xBE>", "<0x98>"]
    with pytest.raises(UserError, match="a token of the alphabet"):
        train(model="wordpiece", **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ban": ["[0-9]"]}, "matches '0', a token of the alphabet"),
        ({"ban": ["zz", "endoftext"]}, "'endoftext', which matches '<|endoftext|>', a special"),
        ({"ban": ["(?<=a)b"]}, "ban: '(?<=a)b' is not a pattern"),
        ({"ban": ["jango"], "words": ["Django"]}, "which words or word_sets asks for"),
        ({"ban": ["zz"], "engine": "tokenizers"}, "can't train model=bpe with ban"),
        ({"word_sets": "chat", "chat": "none"}, "there is no chat template"),
        ({"word_sets": "line_ends", "pre_tokenizer": "bert"}, "doesn't keep such white space"),
    ],
)
def test_contradictions_are_refused_before_the_corpus_is_looked_at(train, keys, message):
    with pytest.raises(UserError, match=re.escape(message)):
        train(corpus="nowhere", **keys)


def test_no_helper_of_a_term_is_banned(train, counts):
    result = train(counts=counts, vocab_size=500, words=["zqxj"], ban=["^ ?zq$"])
    assert len(backend(result).encode("zqxj zqxj").ids) == 2
    assert not {b"zq", b" zq"} & set(learned(result))


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_sets_of_words_make_line_ends_indents_and_roles_one_token(train, model):
    sets = ["line_ends", "indentation", "chat"]
    tokenizer = backend(train(invented("ru", 30), model=model, vocab_size=600, word_sets=sets))
    assert tokenizer.get_vocab_size() == 600
    for text in ("\r\n", "\n\n", " " * 7, " " * 32, "\t\t\t", "assistant", "system", "user"):
        assert len(tokenizer.encode(text).ids) == 1, text
