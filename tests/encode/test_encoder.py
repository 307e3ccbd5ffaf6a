"""The native encoder against `tokenizers`, on real tokenizers."""

from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from support.bpes import edge_texts, ids_of, on_bytes
from support.runs import backend
from support.texts import SMALL, any_text
from tokenloom.config.groups import choices
from tokenloom.corpus.batches import text_array
from tokenloom.encode.encoder import CheckedEncoder, LibraryEncoder, choose_encoder
from tokenloom.encode.native import NativeEncoder
from tokenloom.encode.pairs import ABSENT, build_table, look_up
from tokenloom.errors import UserError
from tokenloom.tokenizer.spec import TokenizerSpec

REAL = ["gpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"]
REAL += ["google-bert/bert-base-uncased", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]


@cache
def encoders(name):
    library = AutoTokenizer.from_pretrained(name).backend_tokenizer
    return NativeEncoder(TokenizerSpec.from_backend(library)), library


def rows(encoder, texts, **options):
    encoded = encoder.encode(text_array([text.encode() for text in texts]), **options)
    return [encoded.document(row).tolist() for row in range(len(encoded.ends))]


@pytest.mark.parametrize("name", REAL)
def test_documents_get_the_librarys_ids(name):
    native, library = encoders(name)
    texts = [*SMALL, "", *edge_texts(2000)]
    assert rows(native, texts) == ids_of(library, texts)
    assert rows(native, texts, wrap=(1, 2)) == [[1, *ids, 2] for ids in ids_of(library, texts)]


@pytest.mark.parametrize("name", REAL)
@given(texts=st.lists(any_text, min_size=1, max_size=20))
def test_any_text_gets_the_librarys_ids(name, texts):
    native, library = encoders(name)
    assert rows(native, texts) == ids_of(library, texts)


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


# The first is a plain BPE that needs parallel text, and the library encodes the other two.
_OTHERS = ("parity_bpe", "word", "sage")
DESIGNS = [{"recipe": name} for name in choices("recipe")]
DESIGNS += [{"model": name} for name in choices("model") if name not in _OTHERS]
DESIGNS += [{"model": {"alphabet": "chars", "byte_fallback": False}}]


@pytest.mark.parametrize("keys", DESIGNS, ids=str)
def test_each_recipe_and_method_gets_the_librarys_ids(train, keys):
    folder = train(SMALL, vocab_size=1000, allow_smaller=True, **keys)
    native, library = (
        NativeEncoder(TokenizerSpec.read(folder.path / "tokenizer.json")),
        backend(folder),
    )

    @settings(max_examples=25)
    @given(st.lists(any_text, min_size=5, max_size=20))
    @example([*SMALL, *edge_texts(300)])
    def check(texts):
        assert rows(native, texts) == ids_of(library, texts)

    check()


@given(st.lists(st.tuples(st.integers(0, 2**42 - 2), st.integers(0, 1000)), max_size=200))
def test_a_table_of_pairs_is_a_dictionary(entries):
    keys, values = np.array(entries, np.int64).reshape(-1, 2).T
    table, expected = build_table(keys, values), dict(entries)
    for key in (*expected, *(key ^ 1 for key in expected if key < 2**42 - 2), 0):
        assert _looked_up(table, key) == expected.get(key, ABSENT)


@numba.njit
def _looked_up(table, key):
    return look_up(table, key)
