import os
import shutil

import pytest

import tokenloom


@pytest.fixture(scope="session")
def llama_cpp():
    if not shutil.which("llama-tokenize"):
        reason = "llama-tokenize is not on PATH; conda-forge has it, as llama.cpp"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))

    def run(tokenizer, format, **keys):
        keys.setdefault("out", tmp_path / "exports" / f"vocab.{format}")
        return tokenloom.export(tokenizer=tokenizer, format=format, **keys)

    return run
