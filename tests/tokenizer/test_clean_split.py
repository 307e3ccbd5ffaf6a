from collections import Counter

import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from scan.reference import drain_as_counter
from support.runs import backend
from support.runtimes import tiktoken_ids
from support.texts import SMALL, any_text
from tokenloom import UserError, export
from tokenloom.config.groups import choices
from tokenloom.counts.native import NativeCounter
from tokenloom.tokenizer.pipeline import DIGIT_PATTERNS, TextPipeline, named_splits, with_digits
from tokenloom.tokenizer.steps import pretokens
from tokenloom.trainers.superbpe import split_across_words

CODE = "def f(self, x):\n        return self.items.append(x_1)  # it's a list, of the usual kind.\n"
PARTS = [
    *"aZé中1٣ =+-*/<>.:_#()[]{},'’，。\t\r\n\u0301\u200c\ufe0f",
    ", ",
    "1234",
    " " * 33,
    "=" * 17,
]
code_like = st.lists(st.sampled_from(PARTS), max_size=25).map("".join) | any_text


def pipeline(name, digits=None):
    return TextPipeline("none", (), name, with_digits(named_splits(name), digits))


def cut(pipeline, text):
    return pretokens(pipeline.splitter(), text)


WORDS, PHRASES = pipeline("clean"), split_across_words(pipeline("clean"))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("split", "pieces"),
    [
        (WORDS, "self|.|items|.|append|(|x|_|1|):|\r\n|   | if| a|,| b|\n|\t\t|c"),
        (WORDS, "it|'s| می\u200cخواهم| किताब|，你好|。|好| ❤\ufe0f| 👩\u200d💻"),
        (WORDS, f"{'=' * 16}|====|{' ' * 32}|  | x|    |7"),
        (PHRASES, "Yes, it's the one|.| So| -| is|_|this|(|a, b|),| c|:|\n|你好，世界|。"),
    ],
)
def test_by_hand(split, pieces):
    assert cut(split, pieces.replace("|", "")) == pieces.split("|")


@pytest.mark.parametrize("split", [WORDS, PHRASES], ids=["words", "phrases"])
@given(text=code_like)
def test_no_pretoken_joins_what_is_to_stay_apart(split, text):
    for piece in cut(split, text):
        if regex.search(r"\p{L}", piece):
            assert regex.fullmatch(r"[\p{L}\p{M}\u200c\u200d ,،፣，、'’]+", piece)
        elif regex.search(r"[\r\n]", piece):
            assert regex.fullmatch(r"[\r\n]{1,16}", piece)
        else:
            assert len(regex.sub(r"\p{M}|[\u200c\u200d]", "", piece)) <= (
                17 if piece.strip(" ") else 32
            )


@pytest.mark.parametrize("name", choices("pre_tokenizer"))
@pytest.mark.parametrize("digits", DIGIT_PATTERNS)
def test_any_named_split_takes_any_digits(name, digits):
    for length in (1, 2, 3, 4, 5, 7, 40, 41, 42):
        number = ("1234567890" * 7)[:length]
        expected = {
            "single": list(number),
            "threes_left": regex.findall("..?.?", number),
            "threes_right": f"{int(number):,}".split(","),
        }[digits]
        assert cut(pipeline(name, digits), f"a{number}b") == ["a", *expected, "b"]
    assert cut(pipeline(name, digits), "It's (so),\n ok") == cut(pipeline(name), "It's (so),\n ok")


@pytest.mark.parametrize(
    "split",
    [
        PHRASES,
        split_across_words(pipeline("clean", "threes_right")),
        split_across_words(pipeline("qwen35", "threes_right")),
        *(pipeline(name, "threes_right") for name in ("clean", "o200k", "deepseek", "bert")),
    ],
)
def test_the_native_scanner_cuts_alike(split):
    counter = NativeCounter(split, ())

    @settings(max_examples=30)
    @given(st.lists(code_like | st.integers(1, 70).map(lambda n: "7" * n), max_size=4))
    def same(texts):
        counter.add(pa.array(texts, pa.large_string()))
        assert drain_as_counter(counter) == Counter(p for text in texts for p in cut(split, text))

    same()


@pytest.mark.parametrize(
    "keys",
    [
        {"pattern": r"\w+", "digits": "single"},
        {"name": "metaspace", "pattern": r"\w+", "digits": "single"},
        {"name": "none", "digits": "threes_left"},
    ],
)
def test_digits_that_cannot_hold_are_refused(train, keys):
    with pytest.raises(UserError, match=r"pre_tokenizer\.digits"):
        train(["a 1"], pre_tokenizer=keys)


@pytest.mark.parametrize("name", ["clean", "qwen35"])
def test_superwords_keep_the_digits_and_reach_tiktoken(train, tmp_path, name):
    texts = [*SMALL[:10], *[f"{CODE}1234567"] * 30]
    split = {"name": name, "digits": "threes_right"}
    result = train(texts, model="superbpe", pre_tokenizer=split, vocab_size=900)
    ours = backend(result)
    pieces = [ours.decode([token]) for token in ours.encode(texts[-1]).ids]
    assert pieces[-3:] == ["1", "234", "567"]
    assert any(len(piece.split()) > 1 for piece in pieces)
    assert any(regex.search(r"\w[.(_]|[.(_]\w", piece) for piece in pieces) == (name != "clean")
    ranks = export(tokenizer=result.path, format="tiktoken", out=tmp_path / "ranks")
    assert tiktoken_ids(ranks.path, texts) == [ours.encode(text).ids for text in texts]
