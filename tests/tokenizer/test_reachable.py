import json
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from support.broken import SIZE, Draft
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

WORDS = ["".join(word) for size in range(1, 7) for word in product("abc", repeat=size)]


def spec_of(model):
    return TokenizerSpec.from_backend(Tokenizer.from_str(json.dumps({"model": model})))


def never_produced(spec, size):
    """By trying every word. No token holds c, so it can stand before and after any."""
    tokenize = spec.backend().model.tokenize
    return sorted(set(range(size)) - {token.id for word in WORDS for token in tokenize(word)})


@settings(max_examples=40)
@given(st.data(), st.sampled_from(["", "##"]), st.sampled_from(["", "</w>"]))
def test_bpe_agrees_with_trying_every_word(data, prefix, suffix):
    forms = [(left, right) for left in {"", prefix} for right in {"", suffix}]
    tokens = sorted((left, text, right) for text in "abc" for left, right in forms)
    merges = []
    for _ in range(8):
        first = data.draw(st.sampled_from([t for t in tokens if not t[2] and "c" not in t[1]]))
        rest = [t for t in tokens if t[0] == prefix and "c" not in t[1]]
        second = data.draw(st.sampled_from(rest))
        if len(first[1] + second[1]) <= 4:
            merges.append(["".join(first), "".join(second)])
            tokens.append((first[0], first[1] + second[1], second[2]))
    vocab = {text: index for index, text in enumerate(dict.fromkeys(map("".join, tokens)))}
    affixes = {"continuing_subword_prefix": prefix or None, "end_of_word_suffix": suffix or None}
    merges = data.draw(st.permutations(merges))
    spec = spec_of({"type": "BPE", "vocab": vocab, "merges": merges, **affixes})
    assert unreachable_ids(spec) == never_produced(spec, len(vocab))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text("ab", min_size=1, max_size=4), st.integers(-40, -1)), max_size=9))
def test_unigram_agrees_with_trying_every_word(pieces):
    rows = [["a", -9], ["b", -9], ["c", -9], *pieces]
    spec = spec_of({"type": "Unigram", "vocab": rows, "unk_id": None})
    assert unreachable_ids(spec) == never_produced(spec, len(rows))


def test_wordpiece_reaches_all_but_what_is_too_long():
    vocab = {"[UNK]": 0, "a": 1, "##b": 2, "abcd": 3, "##bcd": 4, "abc": 5}
    options = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 3}
    spec = spec_of({"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]", **options})
    assert unreachable_ids(spec) == [3, 4]


def test_ignore_merges_reaches_an_entry_without_a_merge():
    draft = Draft()
    draft.vocab["loom"] = SIZE
    assert unreachable_ids(draft.pretrained().spec) == [SIZE]
    draft.model["ignore_merges"] = True
    assert unreachable_ids(draft.pretrained().spec) == []


def test_fallback_bytes_and_unk_are_not_ordinary():
    vocab = {"<unk>": 0, "<0x41>": 1, "A": 2, "AA": 3}
    options = {"unk_token": "<unk>", "byte_fallback": True}
    assert unreachable_ids(spec_of({"type": "BPE", "vocab": vocab, "merges": [], **options})) == [3]


def test_the_split_keeps_spaces_whole_but_not_two_words():
    draft = Draft().learn("ĠĠ").learn("aĠ")
    assert split_apart_ids(draft.pretrained().spec) == [draft.vocab["aĠ"]]
