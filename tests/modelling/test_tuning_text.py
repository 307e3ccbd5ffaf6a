import numpy as np
import pytest

from support.models import tiny_tokenizer
from support.texts import invented
from tokenloom.modelling.tuning_text import (
    MEASURED_BYTES,
    DocumentEncoder,
    cut_blocks,
    sample_passages,
)
from tokenloom.tokenizer.loading import load_pretrained


@pytest.fixture(scope="module")
def encode():
    return DocumentEncoder(load_pretrained(tiny_tokenizer()))


def test_a_rare_token_is_seen_often_but_weighs_what_it_does_in_the_text(encode):
    (rare,) = encode(["#"])[0]
    blocks = cut_blocks({"all": ["1" * 997 + "#"]}, {"all": 1}, encode, [rare], 10)
    ids, weights = blocks.draw(20_000, 0)
    has_it = (ids == rare).any(axis=1)
    assert has_it.mean() > 0.45
    assert np.average(has_it, weights=weights) == pytest.approx(1 / 100, rel=0.05)


def test_groups_are_drawn_by_their_shares_of_bytes(encode):
    texts = {"small": ["1" * 1000], "large": ["2" * 9000], "unused": ["3" * 500]}
    blocks = cut_blocks(texts, {"small": 0.75, "large": 0.25, "unused": 0}, encode, [], 10)
    ids, _ = blocks.draw(5000, 0)
    shares = [(ids[:, 1:] == token).mean() for token in encode(["123"])[0]]
    assert shares == pytest.approx([0.75, 0.25, 0], abs=0.03)


def test_a_special_token_in_a_document_is_only_text(encode):
    assert (encode.between, encode.start) == ([2, 0], 0)
    assert 2 not in encode(["a</s>"])[0]


@pytest.mark.parametrize("script", ["ru", "zh"])
def test_passages_are_a_bounded_sample_of_the_text(script):
    long = "".join(invented(script, 200)).replace(" ", "" if script == "zh" else " ")
    passages = sample_passages({"all": [long, ""]}, {"all": 1})
    assert MEASURED_BYTES <= sum(len(each.encode()) for each in passages) < MEASURED_BYTES + 1200
    assert all(each in long for each in passages)
    assert sorted("".join(sample_passages({"all": [long[:2000]]}, {"all": 1}))) == sorted(
        long[:2000]
    )
