import numpy as np
import pytest

from support.models import tiny_tokenizer
from support.texts import invented
from tokenloom.modelling.encoding import DocumentEncoder, Reader, aligned
from tokenloom.modelling.next_token import cut_blocks
from tokenloom.modelling.passages import PASSAGE_BYTES, mixed_sample, running_passages, sentences
from tokenloom.tokenizer.loading import load_pretrained


@pytest.fixture(scope="module")
def encode():
    return DocumentEncoder(Reader("", load_pretrained(tiny_tokenizer())))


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
    assert [ids.tolist() for ids in encode.many(["a</s>", "", "b"])] == encode(["a</s>", "", "b"])


@pytest.mark.parametrize("script", ["ru", "zh"])
def test_passages_add_up_to_the_text_and_a_sample_is_bounded(script):
    long = "".join(invented(script, 200)).replace(" ", "" if script == "zh" else " ")
    passages = list(running_passages(long))
    assert "".join(passages) == long
    size = sum(len(each.encode()) for each in mixed_sample({"all": passages}, {"all": 1}, 9000))
    assert 9000 <= size < 9000 + 1.2 * PASSAGE_BYTES


def test_a_short_sentence_is_joined_to_the_next():
    text = "Dr. Who has arrived at last. Then he left once again!\nEnd"
    assert list(sentences(text)) == [
        "Dr. Who has arrived at last.",
        "Then he left once again!",
        "End",
    ]


def test_a_token_is_aligned_with_the_pieces_that_it_has_without_it(encode):
    (the,) = encode([" the"])[0]
    without = DocumentEncoder(Reader("", load_pretrained(tiny_tokenizer()), frozenset([the])))
    (old,), (new,) = (each.inputs(["a the."], 20) for each in (without, encode))
    pieces = list(range(1, len(old.ids) - 1))
    assert len(pieces) > 1 and tiny_tokenizer().decode(old.ids) == "a the."
    assert list(aligned(old, new)) == [([0], [0]), (pieces, [1]), ([pieces[-1] + 1], [2])]
