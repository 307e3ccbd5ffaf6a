"""Run the command line, and look into what a run wrote."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from tokenloom.runtime.child import Child
from tokenloom.tokenizer.pipeline import named_splits

COMMAND = [sys.executable, "-m", "tokenloom"]


def cli(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


@contextmanager
def in_this_process():
    """Do the work of child processes here, which saves a start-up each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Child, "__init__", lambda self: None)
        patch.setattr(Child, "__exit__", lambda self, *error: None)
        patch.setattr(Child, "call", lambda self, function, *arguments: function(*arguments))
        yield


def assert_user_error(process, *mentions):
    assert process.returncode == 2, process.stderr
    assert 1 <= len(process.stderr.splitlines()) <= 2, process.stderr
    for mention in mentions:
        assert mention in process.stderr


def file_bytes(folder, name="tokenizer.json"):
    return Path(folder, name).read_bytes()


def spec(folder):
    return json.loads(file_bytes(folder))


def manifest(folder):
    return json.loads(file_bytes(folder, "manifest.json"))


def merges(folder):
    return spec(folder)["model"]["merges"]


def backend(folder):
    return Tokenizer.from_file(str(Path(folder, "tokenizer.json")))


def table(folder):
    """A counts folder's table, read as any Parquet reader would."""
    rows = pq.read_table(Path(folder, "table")).to_pylist()
    counts = Counter({(row["group"], row["pretoken"].decode()): row["count"] for row in rows})
    assert len(counts) == len(rows)
    return counts


def stock_merges(texts, size, split="qwen35", **options):
    """The merges of `tokenizers` trained directly, to `size` tokens without specials."""
    steps = [pre_tokenizers.Split(Regex(s.regex), "isolated") for s in named_splits(split)]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [*steps, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=alphabet, show_progress=False, **options
    )
    tokenizer.train_from_iterator(texts, trainer)
    return json.loads(tokenizer.to_str())["model"]["merges"]


def transformers4_python():
    python = Path(__file__).resolve().parents[2] / ".venv-transformers4/bin/python"
    if not python.exists():
        reason = "transformers 4.57 is not set up; scripts/test does that"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return python
