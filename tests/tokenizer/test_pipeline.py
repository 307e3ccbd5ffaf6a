import pytest
from hypothesis import given
from tokenizers import pre_tokenizers
from tokenizers.decoders import DecodeStream

from support.runs import backend, manifest, spec
from support.texts import SMALL, any_text
from tokenloom import UserError
from tokenloom.tokenizer.byte_level import to_bytes, to_chars

CHARS = {"name": "bpe", "alphabet": "chars"}
MODELS = {"bytes": "bpe", "chars": CHARS, "unigram": "unigram"}
SPLITS = ["gpt2", "llama3", "qwen2", "qwen35", "o200k", "deepseek", "clean", {"pattern": r"\s+"}]
LOSSLESS = {
    **{
        f"{name}-{split}": {"model": model, "pre_tokenizer": split}
        for name, model in MODELS.items()
        for split in SPLITS
    },
    **{recipe: {"recipe": recipe} for recipe in ("gpt2", "llama3", "deepseek")},
    "unigram-on-bytes": {"model": {"name": "unigram", "alphabet": "bytes"}},
    "odd-specials": {"specials": {"extra": ["<|mañana|>", "ĠĠx", "<| é |>", "$A", "#"]}},
}
METASPACE = {
    **{name: {"model": model, "pre_tokenizer": "metaspace"} for name, model in MODELS.items()},
    **{recipe: {"recipe": recipe} for recipe in ("llama2", "gemma")},
}
TEXTS = [*SMALL[:8], *SMALL[-22:-18], *["<0x41> <0xff> a</s>b sea▁shore"] * 20]


def assert_round_trips(tokenizer, texts):
    @given(texts)
    def round_trip(text):
        assert tokenizer.decode(tokenizer.encode(text, add_special_tokens=False)) == text

    round_trip()


@pytest.mark.parametrize("keys", LOSSLESS.values(), ids=LOSSLESS)
def test_lossless_choices_give_any_text_back(train, keys):
    result = train(TEXTS, vocab_size=600, **keys)
    assert manifest(result)["lossless"]
    extra = "".join(keys.get("specials", {}).get("extra", []))
    assert_round_trips(result.tokenizer, any_text.map(lambda text: extra + text))


@pytest.mark.parametrize("keys", METASPACE.values(), ids=METASPACE)
def test_metaspace_loses_only_its_own_character(train, keys):
    result = train(TEXTS, vocab_size=600, **keys)
    assert_round_trips(result.tokenizer, any_text.map(lambda text: text.replace("▁", " ")))
    assert result.tokenizer.decode(result.tokenizer.encode("sea▁shore"), True) == "sea shore"
    assert "literal ▁" in (result.path / "README.md").read_text()


@pytest.mark.parametrize(
    ("normalizer", "text", "expected"),
    [
        ("none", "5² ㎏ e\u0301", "5² ㎏ e\u0301"),
        ("nfc", "5² ㎏ e\u0301", "5² ㎏ é"),
        ("nfkc", "5² ㎏", "52 kg"),
        ("bert", "मुझे Йод", "मुझे йод"),
        ({"steps": ["nfkc", "lowercase"]}, "मुझे Ａ", "मुझे a"),
        ({"steps": [{"type": "Replace", "pattern": {"Regex": "x+"}, "content": "y"}]}, "axx", "ay"),
    ],
)
def test_a_normalizer_rewrites_what_it_says_and_is_declared(train, normalizer, text, expected):
    result = train([text], normalizer=normalizer)
    assert result.tokenizer.decode(result.tokenizer.encode(text)) == expected
    assert any("Lossy" in limit for limit in manifest(result)["limits"]) == (text != expected)


@pytest.mark.parametrize("step", ["lowercse", {"type": "Nope"}, {"type": "ByteLevel"}, 3])
def test_an_unusable_step_is_refused(train, step):
    with pytest.raises(UserError, match=r"normalizer\.steps"):
        train(["a"], normalizer={"steps": [step]})


def test_the_default_split_gives_digits_singly_and_lets_indentation_merge(train):
    tokenizer = train(["x = 2024\n        y"] * 9).tokenizer
    pieces = [tokenizer.decode([token]) for token in tokenizer.encode("x = 2024\n        y")]
    assert pieces == ["x", " =", " ", "2", "0", "2", "4", "\n", " " * 7, " y"]


@pytest.mark.parametrize("keys", [{}, {"model": CHARS}, {"recipe": "llama2"}, {"recipe": "t5"}])
def test_streamed_pieces_join_to_the_whole(train, keys):
    tokenizer, text = backend(train(TEXTS, vocab_size=600, **keys)), "the lazy dog né🦊 too"
    stream = DecodeStream(skip_special_tokens=True)
    assert "".join(stream.step(tokenizer, i) or "" for i in tokenizer.encode(text).ids) == text


@pytest.mark.parametrize("add_bos", [False, True])
def test_offsets_follow_one_rule(train, add_bos):
    result = train([" the the"] * 9, specials={"add_bos": add_bos})
    assert backend(result).encode(" the the").offsets[-2:] == [(0, 4), (4, 8)]
    assert (spec(result)["truncation"], spec(result)["padding"]) == (None, None)


@given(any_text.filter(bool))
def test_the_byte_mapping_is_that_of_tokenizers(text):
    mapper = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    ((mapped, _),) = mapper.pre_tokenize_str(text)
    assert (to_chars(text.encode()), to_bytes(mapped)) == (mapped, text.encode())
