"""What each format version wrote still opens. The folders in stored/ are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import tokenloom
from support.runs import file_bytes, manifest

STORED = sorted((Path(__file__).parent / "stored").iterdir())


def each_with(part):
    """A version has folders only of the formats that it changed."""
    having = [folder for folder in STORED if (folder / part).exists()]
    return pytest.mark.parametrize("stored", having, ids=lambda folder: folder.name)


@each_with("counts")
def test_its_config_and_counts_repeat_the_run(train, stored):
    again = train(config=stored / "tokenizer/config.yaml", counts=stored / "counts")
    assert file_bytes(again) == file_bytes(stored / "tokenizer")


@each_with("counts")
def test_its_counts_add_to_new_ones(count, stored):
    fresh = count(["some more text"], corpus={"group": "en"})
    before = manifest(stored / "counts")["groups"]["en"]["documents"]
    assert (
        manifest(count(counts=[stored / "counts", fresh]))["groups"]["en"]["documents"]
        == before + 1
    )


@each_with("tokenizer/manifest.json")
def test_its_tokenizer_serves_as_a_base_and_can_be_overwritten(train, stored, tmp_path):
    shutil.copytree(stored / "tokenizer", tmp_path / "old")
    new = train(
        ["some text"],
        base=tmp_path / "old",
        allow_smaller=True,
        out=tmp_path / "old",
        overwrite=True,
    )
    assert file_bytes(new, "chat_template.jinja") == file_bytes(
        stored / "tokenizer", "chat_template.jinja"
    )


@each_with("model")
def test_its_model_is_sound_and_is_pruned_again_by_its_config(stored, tmp_path):
    old, out = stored / "model", shutil.copytree(stored / "model", tmp_path / "old")
    assert tokenloom.check(tokenizer=old).ok
    keys = {"base": old, "vocab_size": 295, "out": out, "overwrite": True}
    tokenloom.prune(["the lazy dog"], config=old / "config.yaml", **keys)
    assert json.loads(file_bytes(out, "config.json"))["vocab_size"] == 295


@each_with("evaluation")
def test_its_evaluation_is_repeated_with_every_figure(stored, tmp_path, monkeypatch):
    out = shutil.copytree(stored / "evaluation", tmp_path / "old")
    (before,) = json.loads(file_bytes(out, "metrics.json"))["totals"]
    monkeypatch.chdir(stored)
    keys = {"config": stored / "evaluation/config.yaml", "out": out, "overwrite": True}
    (after,) = tokenloom.evaluate(["The quick brown zebra."], **keys).metrics["totals"]
    assert {figure: after[figure] for figure in before} == pytest.approx(before)


@each_with("repeats")
@pytest.mark.parametrize("name", ["mask", "wordpiece", "mistral", "added-mask"])
def test_its_configs_repeat_though_defaults_were_corrected(stored, name, tmp_path, monkeypatch):
    monkeypatch.chdir(stored / "repeats")
    keys = {"config": f"{name}/config.yaml", "out": tmp_path / "again"}
    texts = ["the old man rows out at six", "xa ab ba"] * 5
    again = tokenloom.extend(**keys) if name == "added-mask" else tokenloom.train(texts, **keys)
    for file in Path(name).iterdir():
        assert file.name == "config.yaml" or file_bytes(again, file.name) == file.read_bytes()
