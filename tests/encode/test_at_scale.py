"""Threads, processes, clusters, kills and a full disk all leave the same bytes."""

import errno
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from support.hub import LoopbackHub
from support.runs import summary
from support.shards import shard_bytes
from support.texts import invented, write_jsonl
from tokenloom import UserError
from tokenloom.corpus import rows
from tokenloom.counts import workers
from tokenloom.encode.shards import build, stream, texts

KEYS = {"format": "megatron", "shard_size": 6000, "validation": 0.1}

# Dies without any cleaning up, at the given rename of a checkpoint or of a shard's file.
_KILLED = """
import os, signal, sys
from tokenloom.cli import main
left, replace = int(sys.argv[1]), os.replace
def dying(*paths):
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)
os.replace = dying
main(sys.argv[2:])
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for seed in range(5):
        write_jsonl(folder / f"{seed}.jsonl", invented("ru", 80, seed=seed))
    return folder


@pytest.fixture(scope="module")
def plain(encode, corpus):
    return shard_bytes(encode(corpus=corpus, threads=1, **KEYS))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(texts, "_BATCH_BYTES", 5000)
    monkeypatch.setattr(build, "_CHECKPOINT_SECONDS", 0)


@pytest.mark.usefixtures("small_batches")
def test_threads_engines_and_processes_change_nothing(encode, corpus, plain, monkeypatch):
    assert shard_bytes(encode(corpus=corpus, threads=5, engine="native", **KEYS)) == plain
    monkeypatch.setattr(workers, "SMALL_CORPUS_BYTES", 0)
    assert shard_bytes(encode(corpus=corpus, threads=2, **KEYS)) == plain


def test_three_dask_workers_change_nothing(encode, corpus, plain):
    assert shard_bytes(encode(corpus=corpus, threads=3, cluster="local", **KEYS)) == plain


def test_a_run_that_is_killed_three_times(encode, tok, corpus, plain, tmp_path):
    keys = KEYS | {"tokenizer": tok, "corpus.path": corpus, "out": tmp_path / "s"}
    for renames in (4, 7, 9):
        command = [str(renames), "encode", *(f"{key}={value}" for key, value in keys.items())]
        assert subprocess.run([sys.executable, "-c", _KILLED, *command]).returncode == -9
        assert not (tmp_path / "s").exists()
    result = encode(corpus=corpus, out=tmp_path / "s", **KEYS)
    assert "went on from" in summary(result)
    assert shard_bytes(result) == plain
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    "keys", [{}, {"shuffle": 1}, {"format": "parquet", "sequence_length": 100}], ids=str
)
def test_a_run_goes_on_after_a_stop_anywhere(encode, corpus, tmp_path, monkeypatch, keys):
    def replace(*paths):
        if next(renames) % 7 == 0:
            raise KeyboardInterrupt
        real(*paths)

    keys, real, renames = {**KEYS, **keys, "corpus": corpus}, os.replace, count(1)
    expected, stops = shard_bytes(encode(**keys)), 0
    monkeypatch.setattr(os, "replace", replace)
    while not (tmp_path / "s").exists():
        try:
            encode(**keys, out=tmp_path / "s")
        except KeyboardInterrupt:
            stops += 1
        assert stops < 100
    assert stops > 3 and shard_bytes(tmp_path / "s") == expected


@pytest.mark.parametrize("change", ["nothing", "file", "key"])
def test_a_full_disk_leaves_finished_shards(encode, corpus, plain, tmp_path, monkeypatch, change):
    def full(path, *arguments, **options):
        if path.name == "train-00004.bin":
            raise OSError(errno.ENOSPC, "full")
        return real(path, *arguments, **options)

    real, keys = Path.open, {**KEYS, "corpus": corpus}
    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space") as raised:
        patch.setattr(Path, "open", full)
        encode(**keys, out=tmp_path / "s")
    [kept] = tmp_path.glob(".s.tokenloom/saved/*/shards")
    assert str(kept) in str(raised.value)
    for name in ("train-00000.bin", "train-00000.idx"):
        assert (kept / name).read_bytes() == plain[0][name]
    if change == "file":
        os.utime(corpus / "0.jsonl")
    keys |= {"add_bos": change == "key"}
    result = encode(**keys, out=tmp_path / "s")
    assert ("went on from" in summary(result)) == (change == "nothing")
    assert shard_bytes(result) == shard_bytes(encode(**keys))


@pytest.mark.usefixtures("small_batches")
def test_a_dropped_connection_repeats_no_document(encode, corpus, plain, monkeypatch):
    monkeypatch.setattr(stream, "WAITS", (0, 0, 0))
    with LoopbackHub() as web:
        urls = [web.add_file(file.name, file.read_bytes()) for file in sorted(corpus.iterdir())]
        web.fail("3.jsonl", "drop", times=2)
        assert shard_bytes(encode(corpus={"path": urls}, **KEYS)) == plain
