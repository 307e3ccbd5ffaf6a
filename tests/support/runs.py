"""Run the command line, and look into what a run wrote."""

import io
import json
import os
import socket
import subprocess
import sys
import warnings
from collections import Counter
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from tokenloom.cli import main
from tokenloom.tokenizer.pipeline import named_splits

COMMAND = [sys.executable, "-m", "tokenloom"]
_HIDDEN_BY_PYTHON = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def cli(*arguments, cwd=".", input="", check=False):
    """The command line in this process, with the result that `real_cli` would give."""
    arguments = list(map(str, arguments))
    stdin, stdout, stderr = (
        io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8") for text in (input, "", "")
    )
    with chdir(cwd), patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr):
        with warnings.catch_warnings(record=True) as raised:
            code = main(arguments)
        for each in raised:
            if not issubclass(each.category, _HIDDEN_BY_PYTHON):
                print(each.message, file=stderr)
    stdout.seek(0)
    stderr.seek(0)
    done = subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())
    assert not (check and code), done.stderr
    return done


def real_cli(*arguments, **options):
    """The command line in a process of its own, which costs seconds.

    It is for what depends on the process: its environment, imports, limits, or a silent stderr.
    """
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def launched_cli(*arguments, **options):
    """The command line in two processes, under `accelerate launch`. It must succeed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_port {port} -m tokenloom"
    command = [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == 0, process.stderr
    return process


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


def summary(result):
    """What a notebook shows for a result, on one line."""
    return " ".join(result._repr_mimebundle_()["text/plain"].split())
