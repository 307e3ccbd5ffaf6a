import json
import sys

import pytest

from support.bpes import ids_of, on_bytes
from support.runs import assert_user_error, cli, real_cli
from support.runtimes import tiktoken_ids
from tokenloom import UserError

FORMATS = pytest.mark.parametrize("format", ["gguf", "tiktoken"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@FORMATS
def test_only_our_own_file_is_replaced_and_only_when_asked(format, export):
    path = export(on_bytes(), format).path
    first = contents(path.parent)
    with pytest.raises(UserError, match="overwrite=true"):
        export(on_bytes(), format)
    export(on_bytes([("x", "y")]), format, overwrite=True)
    assert contents(path.parent) != first
    export(on_bytes(), format, overwrite=True)
    assert contents(path.parent) == first

    path.write_bytes(b"GGUF of somebody else")
    with pytest.raises(UserError, match="never replaced"):
        export(on_bytes(), format, overwrite=True)
    assert path.read_bytes() == b"GGUF of somebody else"


def test_a_strangers_file_beside_the_ranks_stays(export, tmp_path):
    (tmp_path / "tokenizer.json").write_text("[]")
    with pytest.raises(UserError, match=r"tokenizer\.json is not an export"):
        export(on_bytes(), "tiktoken", out=tmp_path / "tokenizer", overwrite=True)
    assert contents(tmp_path) == {"tokenizer.json": b"[]"}


def test_a_file_that_reads_back_wrong_leaves_the_old_one(export, monkeypatch):
    path = export(on_bytes(), "gguf").path
    before = contents(path.parent)
    monkeypatch.setattr("gguf.GGUFWriter.add_bool", lambda *_: None)
    with pytest.raises(RuntimeError, match="read back"):
        export(on_bytes([("x", "y")]), "gguf", overwrite=True)
    assert contents(path.parent) == before


def test_the_manuals_loader_sees_a_newer_export(export):
    for merges in ([("a", "b")], [("b", "c")]):
        tokenizer = on_bytes(merges)
        path = export(tokenizer, "tiktoken", overwrite=True).path
        assert tiktoken_ids(path, ["abc<|end|>"]) == ids_of(tokenizer, ["abc<|end|>"])
    assert json.loads(path.with_name("vocab.tiktoken.json").read_bytes())["format_version"] == 1


def test_which_libraries_are_needed(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    with pytest.raises(UserError, match=r"pip install '\.\[gguf\]'"):
        export(on_bytes(), "gguf")
    assert export(on_bytes(), "tiktoken").path.is_file()


def test_without_out_and_with_a_folder(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = export(on_bytes(), "gguf", out=None).path
    assert (path.parent, path.suffix) == (tmp_path / "outputs", ".gguf")
    with pytest.raises(UserError, match="is a folder"):
        export(on_bytes(), "gguf", out=tmp_path)


def test_the_command_line(tmp_path):
    on_bytes().save(str(tmp_path / "tokenizer.json"))
    done = real_cli("export", "tokenizer=tokenizer.json", "format=tiktoken", "out=v", cwd=tmp_path)
    assert "Wrote v, and v.json beside it" in done.stdout, done.stderr
    assert_user_error(cli("export", "tokenizer=tokenizer.json", "format=onnx"), "format", "gguf")


@pytest.mark.parametrize("format", ["vocab", "hf"])
def test_only_our_own_folder_is_replaced(format, export):
    path = export(on_bytes(), format).path
    first = contents(path)
    with pytest.raises(UserError, match="overwrite=true"):
        export(on_bytes(), format)
    export(on_bytes([("x", "y")]), format, overwrite=True)
    assert contents(path) != first and [*path.parent.iterdir()] == [path]
    (path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="never replaced"):
        export(on_bytes(), format, overwrite=True)


@FORMATS
def test_an_export_never_replaces_its_own_source(format, export):
    path = export(on_bytes(), format).path
    with pytest.raises(UserError, match="the tokenizer that is being exported"):
        export(path, format, overwrite=True)
