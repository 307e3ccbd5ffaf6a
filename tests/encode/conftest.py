import pytest

import tokenloom
from support.texts import SMALL


@pytest.fixture(scope="session")
def tok(train):
    """With a chat template that has markers which aren't special tokens."""
    return train(SMALL, vocab_size=700, chat="qwen3")


@pytest.fixture(scope="session")
def encode(tmp_path_factory, tok):
    def run(data=None, **keys):
        keys.setdefault("out", tmp_path_factory.mktemp("run") / "shards")
        return tokenloom.encode(data, **{"tokenizer": tok, **keys})

    return run
