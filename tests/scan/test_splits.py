import json
import random

import numpy as np
import pytest
import zstandard
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from scan.reference import CONF, assert_same_counts, count_natively
from tokenloom.scan.automata import STARTS_PIECE, build_automata, mark_starts
from tokenloom.scan.characters import every_character
from tokenloom.scan.pattern import NotNative, Pattern
from tokenloom.scan.text import join_pieces

SPLITS = sorted({file.stem for file in CONF.glob("pre_tokenizer/*.yaml")} - {"base", "custom"})
AWKWARD = [
    *"aZéÉǅʰ中あ゠ー龥龦ק𝒜",  # letters of each case, and the edges of DeepSeek's ranges
    *"\u0301\u093e\u20dd\u3099",  # marks
    *"1٣½Ⅷ〇",
    *"   \t\n\n\r\x0b\x85\xa0\u2028\u3000▁",
    *"''/.!_$+’。・😀",
    *"\0\x1c\x7f\xad\u200b\u0378\U0010ffff",  # none of the above
    *"sStTrReEvVmMlLdDſKß",
    *["'s", "'ſ", "'re", "'rE", "'ll", "'Ll", "'ve", "'d", "\r\n", "123"],
]
documents = st.lists(st.lists(st.sampled_from(AWKWARD), max_size=30).map("".join), max_size=8)


@pytest.mark.parametrize(
    "pattern",
    [r"^a", r"(?<=a)b", r"\bx", r"a*", r"(a?)+b", r"(?:ab)++", r"(?i:ss)", r"(?i)a", r"a{99}"],
)
@pytest.mark.fast
def test_what_automata_cannot_do_is_refused(pattern):
    with pytest.raises(NotNative, match="the pattern"):
        Pattern(pattern)


def repeats(inner):
    kinds = st.sampled_from(
        ["?", "*", "+", "??", "*?", "+?", "{2}", "{1,2}", "{,2}", "{2,}", "{1,3}?"]
    )
    return st.builds("(?:{}){}".format, inner, kinds)


CHARACTERS = st.sampled_from(["a", "b", "[ab]", r"[^a\s]", r"\s", ".", r"\.", r"\d", "(?i:a)", "é"])
PATTERNS = st.recursive(
    CHARACTERS
    | st.builds("{}{}".format, CHARACTERS, st.sampled_from(["++", "*+", "?+", "$", r"\z"])),
    lambda inner: (
        repeats(inner)
        | st.builds("{}{}".format, inner, inner)
        | st.builds("({}|{})".format, inner, inner)
        | st.builds("{}(?{}{})".format, inner, st.sampled_from("!="), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=80)
@given(PATTERNS, st.integers())
def test_ones_own_patterns_cut_as_in_tokenizers(pattern, seed):
    try:
        automata = build_automata(pattern)
    except NotNative:
        reject()
    text = "".join(random.Random(seed).choices("aaabbA .\n1é", k=500))
    data = np.frombuffer(text.encode(), np.uint8)
    marks = mark_starts(join_pieces(data, np.array([0, len(data)])), automata)
    pieces = np.split(data, np.flatnonzero(marks[: len(data)] >= STARTS_PIECE)[1:])
    theirs = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(text)
    assert [piece.tobytes().decode() for piece in pieces] == [piece for piece, _ in theirs]


def test_a_sentence_by_hand():
    counted = count_natively(["We'll see  42 cats, see?\n"], split="qwen35")
    assert counted == {"We": 1, "'ll": 1, " see": 2, " ": 2, " cats": 1} | dict.fromkeys(
        ["4", "2", ",", "?\n"], 1
    )


@pytest.mark.parametrize("split", SPLITS)
@settings(max_examples=150)
@given(documents=documents)
def test_awkward_text(split, documents):
    assert_same_counts(documents, split=split)


@pytest.mark.parametrize("split", SPLITS)
def test_runs_that_cross_the_scanners_lanes(split):
    rng = random.Random(0)
    lengths = [1] * 40 + [2, 3, 4, 700, 1500]
    runs = [rng.choice(AWKWARD) * rng.choice(lengths) for _ in range(3000)]
    assert_same_counts(["".join(runs)], split=split)


@pytest.mark.parametrize("split", SPLITS)
def test_real_text(split, shared_data):
    documents = []
    for file in sorted(shared_data.glob("corpus/test/*.jsonl.zst")):
        with zstandard.open(file, "rt", encoding="utf-8") as lines:
            documents.append("\n".join(json.loads(line)["text"] for line in lines)[:15_000])
    assert len(documents) > 10
    assert_same_counts(documents, split=split)


@pytest.mark.parametrize("split", SPLITS)
def test_every_code_point(split):
    """Between its neighbours, and in contexts that tell the classes apart.

    The contexts take every 97th of the private and unassigned planes and of the large blocks.
    """
    everything = every_character()
    varied = everything[:0x3400] + everything[0x3400::97]
    contexts = [f"a{c}A{c}1{c}  {c}.{c}\nb'{c}x" for c in varied]
    rows = [everything[start : start + 4096] for start in range(0, len(everything), 4096)]
    assert_same_counts(contexts + rows, split=split)


@pytest.mark.parametrize(
    ("split", "text", "expected"),
    [
        ("gpt2", " " * 10**6 + "a", {" " * (10**6 - 1): 1, " a": 1}),
        ("llama3", "7" * 10**6, {"777": 333_333, "7": 1}),
        ("qwen35", " " * 10**6 + "\n", {" " * 10**6 + "\n": 1}),
        ("qwen35", "\u0301" * 500_000, {"\u0301" * 500_000: 1}),
        ("o200k", "中" + "A" * 10**6, {"中": 1, "A" * 10**6: 1}),
        ("deepseek", "\0" * 10**6, {"\0" * 10**6: 1}),
        ("bert", " " * 10**6, {}),
    ],
    ids=["spaces", "digits", "line", "marks", "capitals", "unmatched", "dropped"],
)
def test_a_megabyte_of_one_character(split, text, expected):
    assert list(count_natively([text], split=split).items() ^ expected.items()) == []
