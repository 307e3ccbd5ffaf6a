import contextlib
import os
import pty
import resource
import subprocess
import sys

import pytest
import yaml
from transformers import AutoTokenizer

from support.runs import COMMAND, assert_user_error, cli, file_bytes, manifest, real_cli, summary
from support.texts import SMALL, write_jsonl
from tokenloom.commands import configure as configuring
from tokenloom.commands.table import COMMANDS, TABLES
from tokenloom.config.keys import describe_keys


@pytest.fixture
def corpus(tmp_path):
    return f"corpus.path={write_jsonl(tmp_path / 'data' / 'a.jsonl', SMALL)}"


def test_the_default_run_needs_no_corpus_and_no_compiler(tmp_path):
    done = real_cli("train", cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "tokenizers" in imported
    assert not imported & {"numba", "torch", "datasets", "transformers"}
    (folder,) = (tmp_path / "outputs").iterdir()
    assert len(AutoTokenizer.from_pretrained(folder)) == manifest(folder)["vocab_size"] > 25_000
    assert f"AutoTokenizer.from_pretrained('outputs/{folder.name}')" in done.stdout
    assert manifest(folder)["checks"] == [
        "reload",
        "size",
        "special tokens",
        "ids",
        "round trip",
        "template",
    ]


def test_help_and_config_errors_import_nothing_heavy():
    for arguments in (["--help"], ["model=unigrm"], ["--cfg", "job"]):
        done = real_cli("train", *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "yaml" in imported or arguments == ["--help"]
        assert not imported & {"numpy", "pyarrow", "rich", "transformers"}


def test_help_lists_every_key_with_its_meaning():
    shown = " ".join(cli("count", "--help").stdout.split())
    for key, default, meaning in describe_keys(COMMANDS["count"].keys, TABLES):
        assert f"{key}={default} {meaning[:20]}" in shown


def test_cfg_job_prints_the_resolved_config(tmp_path):
    done = cli("train", "recipe=t5", "--cfg", "job", "vocab_size=500", cwd=tmp_path)
    shown = yaml.safe_load(done.stdout)
    assert (shown["model"]["name"], shown["vocab_size"]) == ("unigram", 500)
    assert not list(tmp_path.iterdir())


def test_the_config_of_a_run_repeats_it_from_anywhere(tmp_path, corpus):
    keys = ["corpus.path=data", "recipe=llama2", "vocab_size=900", "specials.extra=[${x},none1]"]
    first = real_cli("train", *keys, "out=first", cwd=tmp_path)
    assert (first.returncode, first.stderr) == (0, "")
    cli("train", "--config", tmp_path / "first/config.yaml", cwd=tmp_path / "data", check=True)
    (second,) = (tmp_path / "data/outputs").iterdir()
    for name in manifest(second)["files"]:
        assert file_bytes(second, name) == file_bytes(tmp_path / "first", name)


def test_a_sweep_reads_the_corpus_once(tmp_path, corpus):
    real_cli("train", "-m", corpus, "vocab_size=400,500", f"out={tmp_path}/sweep", check=True)
    runs = sorted((tmp_path / "sweep").iterdir())
    assert [run.name for run in runs] == ["vocab_size=400", "vocab_size=500"]
    assert [manifest(run)["vocab_size"] for run in runs] == [400, 500]
    assert ["Counting" in manifest(run)["seconds"] for run in runs] == [True, False]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "sweep"]


def test_a_sweep_checks_every_run_before_the_first(tmp_path, corpus):
    assert_user_error(
        cli("train", "-m", corpus, "vocab_size=400,100", cwd=tmp_path), "at least 261"
    )
    assert not (tmp_path / "outputs").exists()


def test_one_file_serves_count_and_then_train(tmp_path, corpus, train):
    file = tmp_path / "a.yaml"
    file.write_text("corpus: {path: data, column: text}\nrecipe: qwen\nvocab_size: 600\n")
    counted = cli("count", "--config", file, "out=counts", cwd=tmp_path)
    assert "tokenloom train counts=counts" in counted.stdout
    direct = train(config=file, corpus={"path": tmp_path / "data"})
    (tmp_path / "data/a.jsonl").unlink()
    cli("train", "--config", file, "counts=counts", "out=tok", cwd=tmp_path, check=True)
    assert file_bytes(tmp_path / "tok") == file_bytes(direct)


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "--vocab-size", "3"], "key=value"),
        (["train", "--config", "none.yaml"], "none.yaml"),
        (["train", "corpus.path=missing/*.txt"], "missing/*.txt"),
        (["train", "corpus.path=empty.txt"], "empty"),
        (["train", "corpus.path=broken.jsonl"], "broken.jsonl"),
        (["train", "corpus.path=latin.txt"], "corpus.encoding"),
        (["train", "corpus.path=data", "corpus.column=body"], "body"),
        (["train", "corpus.path=data", "vocab_size=90000"], "allow_smaller"),
        (["train", "corpus.path=data", "memory=100MB"], "at least memory="),
        (["train", "corpus.path=data", "out=data"], "never replaced"),
        (["train", "corpus.path=data", "out=data", "overwrite=true"], "never replaced"),
        (["train", "corpus.path=data", "out=empty.txt/x"], "is a file"),
        (["train", "counts=data"], "not a complete counts folder"),
        (["train", "base=./data"], "data"),
        (["train", "pre_tokenizer.pattern=(a"], "not a regular expression"),
        (["train", "corpus.path=a\x1b[31m.txt"], "\\x1b[31m"),
    ],
)
def test_bad_input_gets_a_short_error_and_loses_nothing(tmp_path, corpus, arguments, mention):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "broken.jsonl").write_text('{"text": "a"}\n{"text": "b\n')
    (tmp_path / "latin.txt").write_bytes("café au lait".encode("latin-1"))
    before = sorted(tmp_path.rglob("*"))
    assert_user_error(cli(*arguments, cwd=tmp_path), mention)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("room", [1_000, 150_000])
def test_a_full_disk_leaves_the_old_output(tmp_path, corpus, train, room):
    """A limit on file size fails writes as a full disk does: while counting, or at the end."""
    old = train(SMALL[:5], vocab_size=300, out=tmp_path / "tok")
    before = file_bytes(old)
    done = real_cli(
        *("train", corpus, f"out={old.path}", "overwrite=true"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert_user_error(done, "Can't write", "Free some space")
    assert file_bytes(old) == before


def test_a_terminal_gets_progress_and_coloured_tokens(tmp_path, corpus):
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {
        "TERM": "xterm-256color"
    }
    with subprocess.Popen(
        [*COMMAND, "train", corpus], stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment
    ):
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    for expected in (b"Counting", b"kB", b"left", b"bytes/token", b";48;", b"Load it with"):
        assert expected in shown


def test_a_script_without_a_main_guard_can_call_train(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, tokenloom\n"
        "result = tokenloom.train(['red green blue'] * 9, out='tok')\n"
        "assert 'torch' not in sys.modules\n"
        "print(result.path.name, 'bytes/token' in result._repr_mimebundle_()['text/html'])\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "tok True\n"
    assert "supplies only" in done.stderr


def test_the_summarys_time_is_the_whole_commands(train, monkeypatch):
    clock, configure = [0.0], configuring.configure

    def slowly(*arguments, **keys):
        clock[0] += 100
        return configure(*arguments, **keys)

    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr(configuring, "configure", slowly)
    assert "in 100.0 s" in summary(train(SMALL[:3]))
