import pytest
import yaml

import tokenloom
from support.runs import file_bytes, manifest
from support.texts import SMALL


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("command", ["train", "extend"])
def test_a_run_on_a_hub_base_repeats_after_the_base_has_moved(
    hub, small, larger, tmp_path, command
):
    repo, run = hub.create("user/base", contents(small)), getattr(tokenloom, command)
    commit = repo.at().id
    data, keys = (
        (SMALL[:3], {}) if command == "train" else (None, {"words": ["ab"], "weights": False})
    )
    first = run(data, base="user/base", out=tmp_path / "first", **keys)
    stored = yaml.safe_load(file_bytes(first, "config.yaml"))
    assert (stored["base"], stored["base_revision"]) == ("user/base", commit)

    repo.push(contents(larger))
    again = run(data, config=first.path / "config.yaml", out=tmp_path / "again")
    assert file_bytes(again) == file_bytes(first)
    assert file_bytes(again, "config.yaml") == file_bytes(first, "config.yaml")
    newest = run(data, base="user/base", out=tmp_path / "newest", **keys)
    assert manifest(newest)["vocab_size"] > manifest(first)["vocab_size"]
