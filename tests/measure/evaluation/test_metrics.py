"""Each metric, on an example that can be checked by eye."""

from math import log

import pytest
from pytest import approx
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from support.evaluations import evaluate, on_bytes, on_words, stored_metrics, write_parallel
from tokenloom.measure.evaluation.sampled import with_typos


@pytest.fixture
def metrics(tmp_path):
    def run(texts, *tokenizers, **keys):
        return stored_metrics(evaluate(tmp_path, texts, tokenizers=list(tokenizers), **keys))

    return run


@pytest.fixture
def row(metrics):
    return lambda text, tokenizer, **keys: metrics([text], tokenizer, **keys)["rows"][0]


def test_efficiency(row):
    # the | ␣cat | ␣ | é×2 | ␣cat
    got = row("the cat é cat", on_bytes("the", " cat"), context_window=60, price_per_million=2)
    assert (got["bytes"], got["chars"], got["words"], got["tokens"]) == (14, 13, 4, 6)
    assert (got["bytes_per_token"], got["chars_per_token"]) == (14 / 6, 13 / 6)
    assert got["fertility"] == 6 / 4
    assert got["whole_words"] == 2 / 4  # after a space, only cat is one token
    assert (got["context_chars"], got["context_words"]) == (130, 40)
    assert got["price"] == approx(12e-6)
    assert got["vocabulary_use"] == 5 / 261
    assert got["renyi_efficiency"] == approx(
        log(4 * (1 / 6) ** 2.5 + (2 / 6) ** 2.5) / -1.5 / log(261)
    )


def test_a_word_is_whole_despite_punctuation_but_not_as_the_unknown_token(row):
    assert row('"cat," 12 cat. dog', on_bytes(" cat"))["whole_words"] == 2 / 3
    assert row("cat dog dog dog", on_words("a", "cat"))["whole_words"] == 1 / 4


def test_words_are_not_counted_where_they_have_no_spaces(metrics):
    rows = [{"text": "你好世界 好", "g": "zh"}, {"text": "ab cd", "g": "en"}]
    got = metrics(rows, on_bytes(), corpus={"group_by": "g"})
    keys = ("fertility", "whole_words", "context_words")
    assert [got["rows"][1][key] for key in keys] == [None] * 3
    assert got["rows"][0]["fertility"] == got["totals"][0]["fertility"] == 5 / 2


def test_characters_cut_across_tokens(row):
    # é is whole, 你 is two tokens, and 🦊 is four.
    got = row("aé你🦊", on_bytes("é", "你".encode()[:2]))
    assert (got["tokens"], got["partial_tokens"], got["partial_share"]) == (8, 6, 6 / 8)
    assert (got["cut_chars"], got["multibyte_chars"], got["cut_share"]) == (2, 3, 2 / 3)
    assert (got["fallback_tokens"], got["round_trip_share"], got["lossy"]) == (0, 1, False)


def test_byte_fallback(row):
    vocab = {"a": 0} | {f"<0x{byte:02X}>": byte + 1 for byte in range(256)}
    tokenizer = Tokenizer(models.BPE(vocab, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    got = row("aabé", tokenizer)
    assert (got["fallback_tokens"], got["fallback_share"], got["cut_chars"]) == (3, 3 / 5, 1)


def test_unknown_tokens_and_the_characters_that_they_swallow(row):
    got = row("cat cat cat elephant", on_words("cat"))
    assert (got["unknown_tokens"], got["unknown_share"]) == (1, 1 / 4)
    assert (got["lost_share"], got["lossy"]) == (8 / 17, True)


def test_text_that_is_dropped_without_an_unknown_token_is_lost_too(row):
    tokenizer = Tokenizer(models.BPE({"a": 0}, []))
    got = row("abbb", tokenizer)
    assert (got["unknown_tokens"], got["lost_share"], got["lossy"]) == (0, 3 / 4, True)
    got = row("bbb", tokenizer)
    assert (got["tokens"], got["bytes_per_token"], got["lossy"]) == (0, None, True)


def test_round_trips(metrics):
    uncased = on_bytes()
    uncased.normalizer = normalizers.Lowercase()
    got = metrics(["one", "Two", "three", "four"], uncased)["rows"][0]
    assert (got["round_trip_share"], got["lost_share"], got["lossy"]) == (3 / 4, 0, False)


def test_a_total_weighs_each_groups_sample_by_its_text(metrics):
    rows = [{"text": "cat", "g": "big"}] * 9 + [{"text": "dog", "g": "small"}]
    total = metrics(rows, on_words("cat"), corpus={"group_by": "g"})["totals"][0]
    assert (total["round_trip_share"], total["lost_share"]) == (0.9, 0.1)


def test_letter_case_and_a_leading_space(row):
    got = row("The cat", on_bytes("the", " cat"))  # T | h | e | ␣cat
    assert (got["lowercase_change"], got["uppercase_change"]) == (-2 / 4, 3 / 4)
    # Alone, The and cat take 3 + 3 tokens. After a space they take 4 + 1.
    assert got["leading_space_change"] == -1 / 6


def test_unicode_forms(row):
    got = row("é e\u0301 ﬁ", on_bytes())  # 2 + 1 + 3 + 1 + 3 bytes
    assert (got["nfc_change"], got["nfd_change"], got["nfkc_change"]) == (-0.1, 0.1, -0.2)


def test_typos_are_seeded_and_one_letter_in_fifty(row):
    text = " ".join(["abcde"] * 20)
    noisy = with_typos(text)
    assert [word for word in noisy.split() if word != "abcde"] == ["abcd", "abcd"]
    # Other texts draw the other kinds: a letter doubled, or swapped with the next.
    kinds = {with_typos(f"ab {number}")[:3].strip() for number in range(3000)}
    assert kinds >= {"ab", "aab", "abb", "ba"}
    assert row(text, on_bytes())["typos_change"] == -2 / 119


def test_numbers_and_indentation(metrics):
    pairs = on_bytes(*(f"{number:02}" for number in range(100)), "\n   ")
    spaceless = on_bytes()
    spaceless.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    single, paired, flat = metrics(["a"], on_bytes(), pairs, spaceless)["tokenizers"]
    assert single["numbers"] == {"whole_below_1000": 10, "digits_per_token": 1}
    assert paired["numbers"]["whole_below_1000"] == 100
    assert 1.5 <= paired["numbers"]["digits_per_token"] <= 9 / 5
    assert list(single["indentation"]["added_tokens"].values()) == [2, 4, 8, 16, 1, 2]
    assert paired["indentation"]["added_tokens"]["4 spaces"] == 1
    assert [each["indentation"]["kept"] for each in (single, paired, flat)] == [True, True, False]


def test_fairness(metrics, tmp_path):
    folder = write_parallel(tmp_path / "p", en="a\nb\n", de="aa\nbb\n", ru="я\nяяя\n")
    got = metrics(None, on_bytes(), parallel=folder, price_per_million=500_000)
    (fairness,) = got["fairness"]
    assert [
        (e["language"], e["tokens"], e["ratio"], e["price"]) for e in fairness["languages"]
    ] == [*(("de", 4, 2, 2), ("en", 2, 1, 1), ("ru", 8, 4, 4))]
    assert (fairness["worst_language"], fairness["worst_ratio"]) == ("ru", 4)
    assert fairness["gini"] == approx(2 * (2 + 6 + 4) / (2 * 9 * 14 / 3))
    assert [(row["group"], row["tokens"]) for row in got["rows"]] == [
        *(("de", 4), ("en", 2), ("ru", 8))
    ]


def test_fairness_without_english_or_alignment_and_beside_a_corpus(metrics, tmp_path):
    folder = write_parallel(tmp_path / "p", de="aa\naaaa\n", fr="bbb\n")
    got = metrics(["text"], on_bytes(), parallel=folder)
    (fairness,) = got["fairness"]
    assert (fairness["reference"], fairness["worst_ratio"], fairness["max_min_ratio"]) == (
        *("fr", 2, 2),
    )
    assert not got["parallel"]["aligned"]
    assert [row["group"] for row in got["rows"]] == ["all"]


def test_size_beside_the_tokens_saved(metrics):
    tokenizers = on_bytes("the"), on_bytes(), on_words("x")
    facts = metrics(["the end"], *tokenizers, hidden_size=10)["tokenizers"]
    assert [each["embedding_parameters"] for each in facts] == [2580, 2560, 20]
    assert [each["tokens_saved"] for each in facts] == [2, 0, None]  # the smallest loses the text
    assert facts[0]["saved_share"] == approx(2 / 7)


def test_the_vocabulary(metrics):
    words = on_words("cat", "elephant", "кот", "猫", "42", "!")
    words.add_special_tokens(["[UNK]"])
    got = metrics(["cat cat 42 кот 猫 ! 42 ! 猫"], words, on_words("cat", "dog"))
    facts = got["tokenizers"][0]
    assert facts["scripts"] == {"Latin": 2} | dict.fromkeys(
        ("Cyrillic", "Han", "digits", "symbols and spaces", "special"), 1
    )
    assert [token["text"] for token in facts["longest"][:2]] == ["elephant", "кот"]
    assert [(t["text"], t["count"]) for t in facts["rarest"][:2]] == [("elephant", 0), ("кот", 1)]
    assert facts["unused_tokens"] == 2
    assert (got["overlap"][0]["shared"], got["overlap"][0]["jaccard"]) == (1, 1 / 8)


def test_overlap_looks_past_the_spelling_of_a_space(metrics):
    marked = Tokenizer(models.Unigram([("<unk>", 0), ("▁cat", -1), ("▁dog", -1)], 0))
    marked.pre_tokenizer = pre_tokenizers.Metaspace()
    assert metrics(["cat"], marked, on_bytes(" cat"))["overlap"][0]["shared"] == 1
