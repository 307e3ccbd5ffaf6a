"""The typed view of `tokenizer.json`, held to the library's own reading of the file."""

import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tokenloom.tokenizer.renumbering import with_every_id, with_names, with_only
from tokenloom.tokenizer.spec import TokenizerSpec
from tokenloom.tokenizer.steps import Step

pytestmark = pytest.mark.fast

FILE = Path(__file__).parents[1] / "stored/version-1/tokenizer/tokenizer.json"
LIBRARY = Tokenizer.from_file(str(FILE))
SPEC = TokenizerSpec.from_backend(LIBRARY)


def test_a_file_is_written_as_it_was_read():
    assert SPEC.file_text().encode() == FILE.read_bytes()
    assert pickle.loads(pickle.dumps(SPEC)) == SPEC


def test_the_vocabulary_and_added_tokens_are_the_librarys():
    assert SPEC.model.vocabulary == LIBRARY.get_vocab()
    added = LIBRARY.get_added_tokens_decoder()
    assert SPEC.added_ids == {token.content: index for index, token in added.items()}


@given(st.text())
def test_the_tokens_bytes_make_up_the_text(text):
    ids = LIBRARY.encode(text, add_special_tokens=False).ids
    assert b"".join(SPEC.tokens[index].data for index in ids) == text.encode()


def test_unknown_fields_survive_every_change():
    contents = json.loads(FILE.read_bytes())
    places = [
        lambda file: file,
        lambda file: file["model"],
        lambda file: file["added_tokens"][0],
        lambda file: file["pre_tokenizer"]["pretokenizers"][0],
    ]
    for place in places:
        place(contents)["later"] = 1
    before = json.dumps(contents)

    spec = with_every_id(TokenizerSpec(contents))
    spec = with_only(spec, range(spec.model.size - 1))
    spec = with_names(spec, {spec.added_texts[0]: "<renamed>"})
    spec = spec.replace(splits=[*spec.splits, Step.of("Whitespace")])

    assert [place(spec.to_json())["later"] for place in places] == [1] * len(places)
    assert json.dumps(contents) == before


def test_a_view_cannot_be_indexed():
    for view in (SPEC, SPEC.model, SPEC.added_tokens[0], SPEC.splits[0]):
        with pytest.raises(TypeError):
            view["type"]
