"""What a repository holds already, and the check that comes first."""

import json
import shutil

import pytest

from support.hub_uploads import contents

SHADOWS = [
    *("vocab.json", "merges.txt", "vocab.txt", "tokenizer.model", "spiece.model"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.json"),
    "additional_chat_templates/tool_use.jinja",
]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_shadows_go_in_the_same_commit_and_everything_else_stays(hub, publish, small):
    theirs = {"README.md": b"# Mine", "config.yaml": b"lr: 1", "eval/vocab.json": b"{}", "a": b"b"}
    repo = hub.create("user/tok", theirs | dict.fromkeys(SHADOWS, b"old"))
    result = publish(small, force=True, license="mit")
    files = repo.at().files
    assert len(repo.commits) == 3
    assert not files.keys() & SHADOWS
    assert theirs.items() <= files.items()
    assert "keeps its own README.md, config.yaml" in repr(result)
    assert not theirs.keys() & json.loads(files["manifest.json"])["files"]
    assert publish(small).changes == {}


def test_a_strangers_manifest_stays(hub, publish, small):
    repo = hub.create("user/tok", {"manifest.json": b"[1]"})
    publish(small)
    assert repo.at().files["manifest.json"] == b"[1]"
    assert publish(small).changes == {}


def test_our_earlier_records_go_when_they_would_mislead(hub, publish, small, other, tmp_path):
    publish(small)
    changes = publish(shutil.copy(other / "tokenizer.json", tmp_path)).changes
    gone = [name for name, action in changes.items() if action == "delete"]
    assert gone == ["chat_template.jinja", "config.yaml", "manifest.json"]


@pytest.mark.parametrize("with_weights", [False, True])
def test_weights_keep_out_an_incompatible_tokenizer(
    hub, publish, refusal, small, other, model_of, with_weights
):
    repo = hub.create("user/tok", contents(model_of(small)))
    source = model_of(other, "new") if with_weights else other
    for keys in ({}, {"dry_run": True}, {"revision": "dev"}, {"create_pr": True}):
        message = refusal(source, **keys)
        assert "incompatible" in message
        assert "force=true" in message
    assert hub.writes() == []
    assert "Forced" in repr(publish(source, force=True))
    assert repo.at().files["tokenizer.json"] == contents(other)["tokenizer.json"]


def test_weights_take_a_new_template(hub, publish, small, model_of):
    model = contents(model_of(small)) | {"chat_template.jinja": b"{{ messages }}"}
    repo = hub.create("user/tok", model)
    assert "The chat templates differ" in repr(publish(small))
    assert repo.at().files["model.safetensors"] == model["model.safetensors"]


def test_more_ids_need_more_rows_and_no_id_may_go(hub, publish, refusal, small, larger, model_of):
    hub.create("user/tight", contents(model_of(small)))
    assert "for 300 ids, and your tokenizer has 320" in refusal(larger, "user/tight")
    hub.create("user/padded", contents(model_of(small, "padded", rows=320)))
    publish(larger, "user/padded")
    assert "incompatible" in refusal(small, "user/padded")


def test_weights_without_a_tokenizer_still_have_only_so_many_rows(hub, publish, refusal, small):
    weights = {"pytorch_model.bin": b"w", "config.json": b'{"text_config": {"vocab_size": 299}}'}
    repo = hub.create("user/tok", weights)
    assert "for 299 ids" in refusal(small)
    repo.push({"config.json": b'{"vocab_size": 300}'})
    assert "but no tokenizer" in " ".join(repr(publish(small)).split())


def test_a_tokenizer_that_cant_be_compared_counts_as_incompatible(hub, refusal, small):
    hub.create("user/tok", {"onnx/model.onnx": b"w", "tokenizer.json": b"{"})
    assert "can't be loaded" in refusal(small)


def test_a_tokenizer_in_the_old_files_is_compared_too(hub, refusal, small, other):
    model = json.loads(contents(other)["tokenizer.json"])["model"]
    files = {
        "vocab.json": json.dumps(model["vocab"]).encode(),
        "merges.txt": "\n".join(["#version: 0.2", *map(" ".join, model["merges"]), ""]).encode(),
        "config.json": b'{"model_type": "gpt2"}',
    }
    hub.create("user/tok", files | {"model.safetensors": b"w"})
    assert "incompatible" in refusal(small)


@pytest.mark.parametrize(("old", "new"), [(1, 2), (2, 1)])
def test_new_weights_leave_no_stale_shard(hub, publish, small, larger, model_of, old, new):
    repo = hub.create("user/tok", contents(model_of(small, shards=old)) | {"model.gguf": b"w"})
    folder = model_of(larger, "new", shards=new)
    assert "stay as they are: model.gguf" in repr(publish(folder))
    others = {".gitattributes", "README.md", "model.gguf"}
    assert repo.at().files.keys() - others == contents(folder).keys()


def test_the_config_of_weights_that_stay_stays(hub, publish, small, model_of):
    folder = model_of(small)
    repo = hub.create("user/tok", before := contents(folder))
    (folder / "model.safetensors").unlink()
    edit(folder / "config.json", hidden_size=64)
    publish(folder)
    assert before.items() <= repo.at().files.items()


def test_weights_that_arrive_during_the_upload_are_protected(hub, refusal, small, other, model_of):
    repo = hub.create("user/tok")
    hub.trouble("/commit/", lambda: repo.push(contents(model_of(other))))
    assert "incompatible" in refusal(small)
    assert repo.at().title == "Update"


def test_an_error_of_check_stops_it_unless_forced(hub, publish, refusal, small, model_of):
    folder = model_of(small, rows=290)
    assert "embedding-too-small" in refusal(folder)
    assert hub.requests == []
    assert "Forced past embedding-too-small" in repr(publish(folder, force=True))


def test_a_fault_of_the_base_is_a_warning(hub, publish, refusal, train, small, copy):
    base = copy(small)
    template = "{% for m in messages %}<|turn|>{{ m.content }}<|im_end|>{% endfor %}"
    (base / "chat_template.jinja").write_text(template)
    assert "split-template-markers" in refusal(base)
    derived = copy(train(["some other words"], base=small, vocab_size=265).path, "derived")
    (derived / "chat_template.jinja").write_text(template)
    assert "split-template-markers" in refusal(derived)
    config = derived / "config.yaml"
    config.write_text(config.read_text().replace(str(small), str(base)))
    assert "As in the base, split-template-markers" in repr(publish(derived))
