import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scan.reference import assert_same_counts, make_normalizer
from tokenloom.scan.characters import every_character
from tokenloom.scan.normalizer import load_normal_form, normalize
from tokenloom.scan.text import join_pieces
from tokenloom.tokenizer.pipeline import named_normalizers

NORMALIZERS = ["nfc", "nfkc", "bert"]
AWKWARD = [
    *"aeAU<= \t\n\0\x7f\xa0\u200b\ufffd",
    *"éệǖÅİΣẞſẛﬁ½ﷺ中豈ｶかαᾴ",
    *"\u0301\u0302\u0304\u0307\u0308\u0323\u0334\u0338\u0344\u0345\u3099\uff9e",  # marks
    *"\u1100\u1161\u11a8가각ㄱㅏ",  # Hangul composes in two steps
    *"\u0bc6\u0bbe\u0dd9\u0dcf\u0dca\u0cc6\u0cc2\u0cd5",  # pairs whose second is never reordered
    *"\u0915\u093c\u0958\u0f71\u0f72\u0f73\U0001d15e",  # composites that stay apart
    *"\u1df6\u32ff\U00011935\U00011930",  # newer than the tables of `tokenizers`
    "Plain ASCII",
]


def assert_same_text(name, documents):
    encoded = [document.encode() for document in documents]
    offsets = np.cumsum([0, *map(len, encoded)])
    text = join_pieces(np.frombuffer(b"".join(encoded), np.uint8), offsets)
    step = json.dumps(named_normalizers(name)[0].to_json())
    ours = normalize(text, load_normal_form(step)).tobytes().split(b"\xff")
    theirs = map(str.encode, map(make_normalizer(name).normalize_str, documents))
    wrong = [old[:40] for old, a, b in zip(documents, ours, theirs, strict=False) if a != b]
    assert wrong[:5] == []
    assert set(ours[len(documents) :]) == {b""}


@pytest.mark.parametrize("name", NORMALIZERS)
@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join), max_size=8))
def test_awkward_text(name, documents):
    assert_same_text(name, documents)


@pytest.mark.parametrize("name", NORMALIZERS)
def test_every_code_point(name):
    everything = every_character()
    assigned = [c for c in everything if unicodedata.category(c) not in ("Cn", "Co")]
    rows = [everything[start : start + 64] for start in range(0, len(everything), 64)]
    contexts = [f"e{c}\u0323 a\u0301{c}{unicodedata.normalize('NFD', c)}" for c in assigned]
    assert_same_text(name, rows + contexts)


@pytest.mark.parametrize("name", NORMALIZERS)
@pytest.mark.parametrize(
    "unit", ["\u0301\u0323\u0334\u0345", "ﷺ", "\U0001d160", "中", "\0"], ids=ascii
)
def test_long_clusters_and_text_that_grows_or_vanishes(name, unit):
    assert_same_text(name, ["a" + unit * 50_000])


@pytest.mark.parametrize("name", NORMALIZERS)
def test_specials_are_cut_first_and_words_last(name):
    documents = ["".join(AWKWARD), "e<S>\u0301 <s> ＜S＞ <S>\u0338"]
    assert_same_counts(documents, split="bert", normalizer=name, specials=["<S>"])
