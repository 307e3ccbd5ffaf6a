"""A document's ids: its end token, its long form, and text that looks like a control token."""

import pytest
from transformers import AutoTokenizer

from support.bpes import ids_of
from support.runs import backend, manifest, summary
from support.shards import rows_in
from support.texts import ENGLISH, SMALL, invented
from tokenloom import UserError
from tokenloom.corpus import documents as reading
from tokenloom.encode.shards import texts
from tokenloom.tokenizer.loading import load_pretrained
from tokenloom.tokenizer.stated import read_stated

LONG = [
    "\n\n".join(ENGLISH[:12]),
    "".join(invented("zh", 40)).replace(" ", "").replace("\n", ""),
    "x " + "a" * 9001 + " " + "1234567890" * 901 + " " * 9001 + "end",
]


@pytest.fixture(scope="module", params=["llama3", "llama2", "t5", "bert"])
def recipe(request, train):
    return train(SMALL, recipe=request.param, vocab_size=900, allow_smaller=True)


@pytest.fixture
def short_pieces(monkeypatch):
    for name, size in {"MAX_DOCUMENT_BYTES": 4000, "_LOOKAHEAD_BYTES": 1000}.items():
        monkeypatch.setattr(reading, name, size)
    monkeypatch.setattr(reading, "_REACH_BYTES", 500)


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_a_long_document_has_the_ids_of_its_whole_text(encode, recipe, engine, tmp_path):
    for index, text in enumerate(["short", *LONG, "last"]):
        (tmp_path / f"{index}.txt").write_text(text)
    eod = recipe.tokenizer.sep_token or recipe.tokenizer.eos_token
    keys = {"tokenizer": recipe, "corpus": tmp_path, "engine": engine, "eod": eod}
    end = backend(recipe).token_to_id(eod)
    expected = [[*ids, end] for ids in ids_of(backend(recipe), ["short", *LONG, "last"])]
    result = encode(**keys, shard_size=3000)
    assert rows_in(result) == expected
    assert manifest(result)["engine"] == engine
    mixed = encode(**keys, shuffle=1, validation=0.5)
    assert sorted(rows_in(mixed) + rows_in(mixed, "validation")) == sorted(expected)


@pytest.mark.usefixtures("short_pieces")
def test_a_cut_that_may_change_ids_is_reported(encode, tok, monkeypatch):
    monkeypatch.setattr(texts, "_LONGEST_PIECE_BYTES", 5000)
    result = encode([" " * 20_001])
    assert backend(tok).decode_batch(rows_in(result)) == [" " * 20_001]
    assert "cut all the same" in summary(result)


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_control_tokens_in_the_text_stay_text(encode, tok, engine):
    added = {token.content: at for at, token in tok.tokenizer.added_tokens_decoder.items()}
    assert "<think>" in added
    text = f"a{' '.join(added)}{''.join(added)}"
    [[*ids, end]] = rows_in(encode([text], engine=engine))
    assert end == added["<|endoftext|>"] and not set(ids) & set(added.values())
    assert backend(tok).decode(ids) == text
    matched = encode([text], engine=engine, match_specials=True)
    assert rows_in(matched) == [[*ids_of(backend(tok), [text])[0], end]]


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
@pytest.mark.parametrize("name", ["google-t5/t5-small", "EleutherAI/pythia-70m"])
def test_a_model_does_not_reach_its_control_tokens_by_itself(encode, name, engine):
    """T5's Unigram has `</s>` as a piece. Pythia's added runs of spaces are ordinary tokens."""
    real = AutoTokenizer.from_pretrained(name)
    plain, tricky = "def f():\n        pass", "a </s> b </s><pad> <|endoftext|> <|padding|>"
    first, second = rows_in(encode([plain, tricky], tokenizer=real, engine=engine))
    assert first == [*real(plain, add_special_tokens=False).input_ids, real.eos_token_id]
    assert not set(second[:-1]) & {real.eos_token_id, real.pad_token_id, 1}


@pytest.mark.parametrize(
    ("keys", "token"),
    [
        ({}, "<|endoftext|>"),
        ({"specials": {"eod": "<|done|>"}}, "<|done|>"),
        ({"specials": {"eos": "<|stop|>"}}, "<|stop|>"),
        ({"chat": "mistral"}, "</s>"),
        ({"recipe": "llama3"}, "<|end_of_text|>"),
        ({"recipe": "gemma"}, "<eos>"),
    ],
)
def test_documents_end_with_the_end_of_a_document_not_of_a_turn(encode, train, keys, token):
    folder = train(SMALL, vocab_size=900, allow_smaller=True, **keys)
    assert rows_in(encode(["a"], tokenizer=folder))[0][-1] == backend(folder).token_to_id(token)


def test_the_quick_reading_of_a_folder_agrees_with_transformers(recipe):
    quick, full = read_stated(str(recipe)), load_pretrained(str(recipe))
    if "eos_token" not in full.roles:
        assert quick is None
    else:
        for field in ("spec", "size", "roles", "templates", "stop_ids"):
            assert getattr(quick, field) == getattr(full, field)


def test_bert_needs_its_end_named_and_can_have_its_start(encode):
    real = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    with pytest.raises(UserError, match=r"eod=\[SEP\]"):
        encode(["Hello"], tokenizer=real)
    bare = summary(encode(["Hello 🦊"], tokenizer=real, eod="[SEP]"))
    assert "add_bos=true" in bare and "1 unknown token" in bare
    wrapped = encode(["Hello"], tokenizer=real, eod="[SEP]", add_bos=True)
    assert rows_in(wrapped) == [real("Hello").input_ids]
