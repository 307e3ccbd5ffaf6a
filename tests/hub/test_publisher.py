"""One commit, to where it was meant to go, and none when nothing has changed."""

import json
import re
import subprocess
import sys

import pytest

from support.hub_uploads import TOKEN, contents
from support.runs import backend, real_cli

OURS = {
    *("README.md", "chat_template.jinja", "config.yaml", "manifest.json"),
    *("tokenizer.json", "tokenizer_config.json"),
}


def test_the_command_line_publishes_and_the_cards_example_loads_the_same_ids(hub, small, tmp_path):
    options = {"env": hub.environment(tmp_path / "home"), "cwd": tmp_path}
    done = real_cli("publish", f"tokenizer={small}", "repo=user/tok", "tag=v1", **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert "from_pretrained('user/tok', revision='v1')" in done.stdout
    assert TOKEN not in done.stdout
    assert "Left out: vocab.tsv" in done.stdout
    repo = hub.models["user/tok"]
    assert repo.private
    assert len(repo.commits) == 2
    assert repo.at("v1") is repo.at()
    assert repo.at().files.keys() == {*OURS, ".gitattributes"}

    example = re.search(r"```python\n(.*?)```", repo.at().files["README.md"].decode(), re.S)[1]
    program = f"import sys; sys.modules['torch'] = None\n{example}"
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, **options)
    ids, chat = ran.stdout.split("\n", 1)
    assert json.loads(ids) == backend(small).encode("Hello, world!").ids
    assert chat.startswith("<|im_start|>user\nHello!<|im_end|>\n<|im_start|>assistant")


@pytest.mark.parametrize(
    "keys",
    [{}, {"tag": "v1"}, {"revision": "a/b"}, {"create_pr": True}, {"create_pr": True, "tag": "v1"}],
    ids=str,
)
def test_publishing_again_writes_nothing(hub, publish, small, keys):
    before = contents(small)
    first = publish(small, license="mit", **keys)
    assert first.changes == dict.fromkeys(sorted(OURS), "add")
    hub.requests.clear()
    again = publish(small, license="mit", **keys)
    assert (again.commit, again.url, again.changes) == (first.commit, first.url, {})
    assert "No new commit" in repr(again)
    assert hub.writes() == []
    assert contents(small) == before


def test_what_main_holds_needs_no_commit_for_a_branch_a_tag_or_a_pull_request(hub, publish, small):
    commit = publish(small).commit
    for keys in ({"revision": "dev"}, {"tag": "v1"}, {"create_pr": True}):
        assert publish(small, **keys).commit == commit
    repo = hub.models["user/tok"]
    assert (len(repo.commits), repo.pulls) == (2, {})
    assert repo.branches["dev"] is repo.tags["v1"] is repo.at()


def test_a_branch_and_a_pull_request_leave_main_alone(hub, publish, small, other, larger):
    main = publish(small).commit
    repo = hub.models["user/tok"]
    assert publish(other, revision="dev").url == f"{hub.url}/user/tok/tree/dev"
    assert publish(other, create_pr=True).url == f"{hub.url}/user/tok/discussions/1"
    assert publish(larger, create_pr=True).url == f"{hub.url}/user/tok/discussions/2"
    publish(larger, revision="refs/pr/1")
    assert repo.at().id == repo.at("dev").parent.id == main
    for revision, folder in (("dev", other), ("refs/pr/1", larger), ("refs/pr/2", larger)):
        assert repo.at(revision).files["tokenizer.json"] == contents(folder)["tokenizer.json"]


def test_large_files_go_up_in_parts_and_come_back_for_comparison(hub, publish, small, model_of):
    folder = model_of(small, shards=2)
    publish(folder)
    assert contents(folder).items() <= hub.models["user/tok"].at().files.items()
    assert len([request for request in hub.requests if request.method == "PUT"]) == 6
    assert len(hub.downloads(".safetensors")) == 2
    hub.requests.clear()
    assert publish(folder).changes == {}
    assert hub.writes() == hub.downloads(".safetensors") == []


def test_a_dry_run_lists_what_the_real_run_does(hub, publish, small):
    keys = {"revision": "dev", "tag": "v1"}
    dry = publish(small, dry_run=True, **keys)
    assert "create a private repository, then create the branch dev" in " ".join(repr(dry).split())
    assert (dry.commit, hub.models) == (None, {})
    hub.create("user/tok", {"vocab.json": b"{}", "tokenizer.json": b"{}"})
    dry = publish(small, dry_run=True, **keys)
    assert hub.writes() == []
    assert [dry.changes[name] for name in ("vocab.json", "tokenizer.json")] == ["delete", "replace"]
    assert dry.changes == publish(small, **keys).changes


def test_visibility_is_chosen_once(hub, publish, small, other, caplog):
    publish(small, private=False)
    assert "stays so" not in caplog.text
    publish(other)
    assert "user/tok is PUBLIC and stays so" in caplog.text
    assert not hub.models["user/tok"].private


def test_a_tag_outlives_a_later_edit_of_other_files(hub, publish, small):
    tagged = publish(small, tag="v1").commit
    hub.models["user/tok"].push({"notes.txt": b"a"})
    assert publish(small, tag="v1").changes == {}
    assert hub.models["user/tok"].at("v1").id == tagged


@pytest.mark.parametrize(
    ("keys", "mention"),
    [
        ({"tag": "v1"}, "has the tag v1 already"),
        ({"tag": "main"}, "name of a branch"),
        ({"revision": "v1"}, "is not a branch"),
        ({"revision": "refs/pr/7"}, "is not a branch"),
        ({"revision": "dev", "create_pr": True}, "has no branch dev"),
    ],
)
def test_a_wrong_tag_or_revision_stops_before_any_write(hub, refusal, other, keys, mention):
    repo = hub.create("user/tok", {"tokenizer.json": b"{}"})
    repo.tags["v1"] = repo.at()
    assert mention in refusal(other, **keys)
    assert hub.writes() == []
