import pytest

import tokenloom
from support.evaluations import evaluate
from support.runs import cli, file_bytes, manifest
from support.texts import SMALL, write_jsonl
from tokenloom import UserError, sweep
from tokenloom.runtime.workspace import Workspace

SIZES = {"vocab_size": range(400, 501, 100)}


def test_it_writes_what_the_command_line_does(tmp_path):
    corpus, over = write_jsonl(tmp_path / "a.jsonl", SMALL), SIZES | {"specials.reserved": [2]}
    runs = sweep(tokenloom.train, over=over, corpus={"path": corpus}, out=tmp_path / "python")
    keys = f"corpus.path={corpus}", "vocab_size=400,500", "specials.reserved=2"
    cli("train", "-m", *keys, "out=shell", cwd=tmp_path, check=True)
    assert list(runs) == [f"specials.reserved=2,vocab_size={size}" for size in (400, 500)]
    for run, size in zip(runs.values(), SIZES["vocab_size"], strict=True):
        assert file_bytes(run) == file_bytes(tmp_path / f"shell/vocab_size={size}")
        assert run.manifest == manifest(run) and len(run.tokenizer) == size
        assert run.summary.startswith(f"Trained {size} bpe tokens")
    assert ["Counting" in run.manifest["seconds"] for run in runs.values()] == [True, False]
    best = evaluate(tmp_path, SMALL, tokenizers=runs, hidden_size=512).metrics["best_size"]
    assert best["vocab_size"] == 500


def test_one_that_was_cut_short_goes_on_and_gives_every_run(tmp_path, monkeypatch):
    keys = {"corpus": write_jsonl(tmp_path / "a.jsonl", SMALL), "out": tmp_path / "sweep"}
    first, commit = tmp_path / "sweep/vocab_size=400", Workspace.commit

    def only_the_first(*arguments, **options):
        if first.exists():
            raise KeyboardInterrupt
        commit(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workspace, "commit", only_the_first)
        sweep(tokenloom.train, over=SIZES, **keys)
    runs = sweep(tokenloom.train, over=SIZES, **keys)
    assert [run.manifest["vocab_size"] for run in runs.values()] == [400, 500]
    assert runs[first.name].summary.startswith("Kept from")


@pytest.mark.parametrize(
    ("command", "data", "keys", "mention"),
    [
        (tokenloom.train, SMALL, {"over": {"vocab_size": [400, 100]}}, "at least 261"),
        (tokenloom.train, SMALL, {"over": {"model": "bpe"}}, "a list for each key"),
        (tokenloom.train, SMALL, {"over": SIZES, "vocab_size": 300}, "in over and by itself"),
        (tokenloom.train, iter(SMALL), {"over": SIZES}, "read only once"),
        (tokenloom.inspect, None, {"over": {"text": ["a"]}}, "writes a folder"),
    ],
)
def test_a_mistake_shows_before_any_run(tmp_path, command, data, keys, mention):
    with pytest.raises(UserError, match=mention):
        sweep(command, data, out=tmp_path / "sweep", **keys)
    assert not any(tmp_path.iterdir())
