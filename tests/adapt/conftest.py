from functools import cache

import pytest

import tokenloom
from support.texts import SMALL

KINDS = {
    "bytes": {"recipe": "gpt2"},
    "fallback": {"recipe": "llama2"},
    "unigram": {"recipe": "t5", "specials": {"sentinels": 3}},
    "wordpiece": {"recipe": "bert"},
}


@pytest.fixture(scope="session")
def adapt(tmp_path_factory):
    """Run one of the three commands in this process, into a fresh folder."""

    def run(command, data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp(command) / "model")
        return getattr(tokenloom, command)(data, **keys)

    return run


@pytest.fixture(scope="session")
def small(train):
    """From a kind to a tokenizer folder of 900 tokens."""
    return cache(lambda kind: train(SMALL[:12] + SMALL[-5:], vocab_size=900, **KINDS[kind]).path)


@pytest.fixture(params=KINDS)
def each_small(request, small):
    return small(request.param)


@pytest.fixture(scope="session")
def small_model(tmp_path_factory, small):
    """From a family of models, and a kind of tokenizer or None, to a model folder."""
    from transformers import AutoTokenizer

    from support.models import save_model

    @cache
    def folder(family, kind=None):
        tokenizer = kind and AutoTokenizer.from_pretrained(small(kind))
        return save_model(tmp_path_factory.mktemp(family) / "base", family, tokenizer)

    return folder
