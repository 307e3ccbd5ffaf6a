import pytest

from support.runs import backend, file_bytes, manifest, spec
from support.texts import SMALL, write_jsonl
from tokenloom import UserError
from tokenloom.tokenizer.probes import AWKWARD_TEXTS
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import TokenizerSpec

TERMS = ["tokenloom", "mañana", "Zürichsee", "ყავა", "statement"]
MODELS = {
    "bytes": "bpe",
    "chars": {"name": "bpe", "alphabet": "chars"},
    "unigram": "unigram",
    "wordpiece": "wordpiece",
}


def assert_single_tokens(result, terms):
    encodings = backend(result).encode_batch_fast([*terms, *(f" {term}" for term in terms)])
    assert {len(encoding) for encoding in encodings} == {1}


@pytest.mark.parametrize("name", MODELS)
def test_terms_are_ordinary_tokens_and_the_size_is_exact(train, name):
    result = train(SMALL, model=MODELS[name], vocab_size=1111, words=[*TERMS, "New York"])
    assert len(result.tokenizer) == 1111
    assert_single_tokens(result, TERMS)
    assert not {token["content"] for token in spec(result)["added_tokens"]} & set(TERMS)
    assert "'New York' (the split cuts it" in manifest(result)["notes"][0]
    tokenizer = backend(result)
    for text in [*TERMS, *AWKWARD_TEXTS * (name != "wordpiece")]:
        assert tokenizer.decode(tokenizer.encode(text).ids) == text


@pytest.mark.parametrize("name", MODELS)
def test_terms_that_need_the_tokens_they_displace(train, name):
    terms = sorted({word for word in " ".join(SMALL[:12]).split() if word.isalpha()})[::6]
    result = train(SMALL[:40], model=MODELS[name], vocab_size=900, words=terms)
    assert len(result.tokenizer) == 900
    assert_single_tokens(result, terms)
    assert name == "unigram" or unreachable_ids(TokenizerSpec(spec(result))) == []


def test_the_stored_config_repeats_the_run_without_the_file(train, tmp_path):
    corpus, file = write_jsonl(tmp_path / "corpus.jsonl", SMALL), tmp_path / "terms.txt"
    file.write_bytes("mañana\r\nnull\r\nno\r\n007\r\n${x}\r\n".encode())
    first = train(corpus={"path": str(corpus)}, vocab_size=600, words=file)
    file.unlink()
    again = train(config=first.path / "config.yaml")
    assert file_bytes(again) == file_bytes(first)
    assert manifest(again)["notes"] == manifest(first)["notes"]
    assert_single_tokens(again, ["mañana", "null", "no"])


def test_too_many_terms_name_the_size_that_holds_them(train):
    with pytest.raises(UserError, match="can't hold the alphabet and the words") as error:
        train(SMALL, vocab_size=270, words=TERMS)
    least = int(str(error.value).split("at least ")[1].split(",")[0])
    assert_single_tokens(train(SMALL, vocab_size=least, words=TERMS), TERMS)
