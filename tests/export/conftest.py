import os
import shutil

import pytest

import tokenloom
from support.texts import read_shared


@pytest.fixture(scope="session")
def llama_cpp():
    if not shutil.which("llama-tokenize"):
        reason = "llama-tokenize is not on PATH; conda-forge has it, as llama.cpp"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def corpus(shared_data):
    """The starts of some documents of each of the 17 groups."""
    paths = sorted((shared_data / "corpus/test").iterdir())
    assert len(paths) == 17
    groups = (read_shared(path.parent, path.name.partition(".")[0])[:8] for path in paths)
    return [text[:1500] for texts in groups for text in texts]


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))

    def run(tokenizer, format, **keys):
        keys.setdefault("out", tmp_path / "exports" / f"vocab.{format}")
        return tokenloom.export(tokenizer=tokenizer, format=format, **keys)

    return run
