"""The native encoder against `tokenizers`, on real tokenizers."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from support.bpes import edge_texts, ids_of, on_bytes
from support.texts import SMALL, any_text
from tokenloom.corpus.batches import text_array
from tokenloom.encode.encoder import CheckedEncoder, LibraryEncoder, choose_encoder
from tokenloom.encode.native import NativeEncoder
from tokenloom.errors import UserError
from tokenloom.tokenizer.spec import TokenizerSpec

REAL = ["gpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"]
REAL += ["google-bert/bert-base-uncased", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]


@cache
def encoders(name):
    backend = AutoTokenizer.from_pretrained(name).backend_tokenizer
    return NativeEncoder(TokenizerSpec.from_backend(backend)), backend


def rows(encoder, texts, **options):
    encoded = encoder.encode(text_array([text.encode() for text in texts]), **options)
    return [encoded.document(row).tolist() for row in range(len(encoded.ends))]


@pytest.mark.parametrize("name", REAL)
def test_documents_get_the_librarys_ids(name):
    native, backend = encoders(name)
    texts = [*SMALL, "", *edge_texts(2000)]
    assert rows(native, texts) == ids_of(backend, texts)
    assert rows(native, texts, wrap=(1, 2)) == [[1, *ids, 2] for ids in ids_of(backend, texts)]


@pytest.mark.parametrize("name", REAL)
@given(texts=st.lists(any_text, min_size=1, max_size=20))
def test_any_text_gets_the_librarys_ids(name, texts):
    native, backend = encoders(name)
    assert rows(native, texts) == ids_of(backend, texts)


def test_a_difference_from_the_library_stops_the_run():
    one, other = (TokenizerSpec.from_backend(on_bytes([pair])) for pair in [("a", "b"), ("b", "c")])
    checked = CheckedEncoder(NativeEncoder(one), LibraryEncoder(other, "A"), "A")
    with pytest.raises(UserError, match="other ids for A"):
        rows(checked, ["abc"])


def test_a_part_that_is_not_known_goes_through_the_library():
    spec = TokenizerSpec.from_backend(on_bytes(dropout=0.1))
    encoder, why = choose_encoder(spec, "A", "auto", None)
    assert encoder.engine == "tokenizers"
    assert "dropout" in why
