"""What each format version wrote still opens. The folders in stored/ are never rewritten."""

import shutil
from pathlib import Path

import pytest

from support.runs import file_bytes, manifest

STORED = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)


def test_its_config_and_counts_repeat_the_run(train, stored):
    again = train(config=stored / "tokenizer/config.yaml", counts=stored / "counts")
    assert file_bytes(again) == file_bytes(stored / "tokenizer")


def test_its_counts_add_to_new_ones(count, stored):
    fresh = count(["some more text"], corpus={"group": "en"})
    before = manifest(stored / "counts")["groups"]["en"]["documents"]
    assert (
        manifest(count(counts=[stored / "counts", fresh]))["groups"]["en"]["documents"]
        == before + 1
    )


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
