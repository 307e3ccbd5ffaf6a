"""What may be published, and what never leaves the machine."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from huggingface_hub import ModelCard, snapshot_download
from transformers import AutoTokenizer

import tokenloom
from support.hub_uploads import TOKEN, contents
from support.models import save_model
from support.runs import backend
from support.texts import SMALL, write_jsonl
from tokenloom.runtime.manifest import read_manifest

STORED = Path(__file__).parents[1] / "stored/version-1"
TEXT = "Hello, wörld 你好"


def card_of(hub):
    return hub.models["user/tok"].at().files["README.md"].decode()


def test_no_path_stray_file_or_corpus_text_reaches_the_server(hub, publish, train, small, tmp_path):
    home = tmp_path / "Jo Private"
    write_jsonl(home / "data/en.jsonl", [*SMALL[:3], "the zebra vexed nobody"])
    with (home / "data/en.jsonl").open("a") as file:
        file.write('{"text": the zebra\n')
    corpus = {"sources": {"en": {"path": home / "data"}, "no": {"path": f"file://{home}/data/*"}}}
    base = shutil.copytree(small, home / "base")
    folder = train(corpus=corpus | {"on_error": "skip"}, base=base, vocab_size=270).path
    strays = {".env": b"STRAY", "corpus.txt": b"STRAY", "vocab.json": b"STRAY"}
    for name, content in strays.items():
        (folder / name).write_bytes(content)
    before = contents(folder)
    assert b"Jo Private" in before["manifest.json"]

    assert "Left out: .env, corpus.txt, vocab.json" in repr(publish(folder))
    received = b"\n".join(hub.received)
    for private in ("Private", tmp_path.name, "STRAY", "zebra", TOKEN):
        assert private.encode() not in received
    assert contents(folder) == before
    config = yaml.safe_load(hub.models["user/tok"].at().files["config.yaml"])
    assert (config["base"], config["corpus"]["sources"]["en"]["path"]) == ("base", "data")
    assert ModelCard(card_of(hub)).data.to_dict() == {
        "language": ["en", "no"],
        "library_name": "transformers",
        "tags": ["tokenizer", "tokenloom"],
    }


def test_of_a_strangers_folder_only_known_files_go(hub, publish, small, model_of):
    folder = model_of(small)
    wanted = {*contents(folder), "LICENSE", "README.md", ".gitattributes"}
    for name in ("LICENSE", "optimizer.pt", "training_args.bin", "pytorch_model.bin", "run.py"):
        (folder / name).write_text(name)
    (folder / ".git").mkdir()
    for name, key in (("config.json", "_name_or_path"), ("tokenizer_config.json", "vocab_file")):
        settings = json.loads((folder / name).read_text()) | {key: "/home/jo/x", "token": TOKEN}
        (folder / name).write_text(json.dumps(settings))
    assert "Left out: .git/, optimizer.pt" in repr(publish(folder))
    files = hub.models["user/tok"].at().files
    assert files.keys() == wanted
    assert json.loads(files["config.json"])["_name_or_path"] == "x"
    assert not any(b"/home" in each or TOKEN.encode() in each for each in hub.received)


def test_weights_go_where_symbolic_links_are_forbidden(hub, publish, small, model_of, monkeypatch):
    def forbid(*_):
        raise PermissionError("A required privilege is not held by the client")

    folder = model_of(small)
    monkeypatch.setattr(Path, "symlink_to", forbid)
    publish(folder)
    sent = hub.models["user/tok"].at().files["model.safetensors"]
    assert sent == (folder / "model.safetensors").read_bytes()


def test_a_file_that_holds_a_token_stops_everything(hub, refusal, small, copy):
    folder = copy(small)
    (folder / "README.md").write_text(f"Log in with {TOKEN}.")
    assert refusal(folder, force=True).startswith("README.md holds a Hub token")
    assert hub.requests == []


@pytest.mark.parametrize("form", ["lone file", "in a model", "loaded", "backend", "Hub id"])
def test_every_form_of_a_tokenizer_loads_from_the_hub(
    hub, publish, small, model_of, tmp_path, form
):
    def loaded():
        tokenizer = AutoTokenizer.from_pretrained(small)
        tokenizer(["a", TEXT], padding=True, truncation=True, max_length=3)
        return tokenizer

    hub.create("acme/source", contents(small))
    source = {
        "lone file": lambda: shutil.copy(small / "tokenizer.json", tmp_path / "mine.json"),
        "in a model": lambda: model_of(small) / "tokenizer.json",
        "loaded": loaded,
        "backend": lambda: backend(small),
        "Hub id": lambda: "acme/source",
    }[form]()
    assert "model.safetensors" not in publish(source).changes
    assert publish(source).changes == {}
    files = hub.models["user/tok"].at().files
    assert json.loads(files["tokenizer.json"])["truncation"] is None
    assert b"TokenizersBackend" not in files["tokenizer_config.json"]
    assert AutoTokenizer.from_pretrained("user/tok").encode(TEXT) == backend(small).encode(TEXT).ids
    assert 'name = "user/tok"' in card_of(hub)


def test_a_download_is_still_our_folder(hub, publish, small, tmp_path):
    publish(small, license="mit")
    folder = Path(snapshot_download("user/tok", local_dir=tmp_path / "download"))
    assert read_manifest(folder, "tokenizer")["vocab_size"] == 300
    assert publish(folder).changes == {}
    publish(folder, "user/fork")
    assert b'name = "user/fork"' in hub.models["user/fork"].at().files["README.md"]


def test_what_is_not_a_tokenizer_is_refused(hub, refusal, small, copy, model_of, tmp_path):
    assert "corpus text" in refusal(STORED / "counts")
    assert "holds no tokenizer" in refusal(tmp_path)
    assert "There is no tokenizer" in refusal(tmp_path / "typo")
    (copy(small) / "chat_template.jinja").unlink()
    assert "lacks chat_template.jinja" in refusal(tmp_path / "copy")
    assert f"Did you mean {tmp_path / 'copy'}?" in refusal(tmp_path / "coppy")
    (model_of(small, shards=2) / "model-00002-of-00002.safetensors").unlink()
    assert "lacks model-00002" in refusal(tmp_path / "model")
    (tmp_path / "broken.json").write_text("[1")
    assert str(tmp_path / "broken.json") in refusal(tmp_path / "broken.json", force=True)
    assert hub.requests == []


def test_a_folder_of_version_1_gets_todays_card_unless_it_was_edited(hub, publish, copy):
    publish(STORED / "tokenizer")
    card = ModelCard(card_of(hub))
    assert card.data.language == ["en", "zh"]
    for part in ('name = "user/tok"', "| `en` | 258B | 2.457 |", "vocab_size: 300", "```jinja"):
        assert part in card.text
    readme = copy(STORED / "tokenizer") / "README.md"
    readme.write_text(readme.read_text().replace("exactly.", "exactly, I hope."))
    publish(readme.parent)
    assert card_of(hub) == readme.read_text()


def test_the_users_card_stays_theirs(hub, publish, small, other, copy):
    publish(small)
    readme = copy(small) / "README.md"
    for sentence in ("\nBy me.\n", "From /home/jo/data.\n"):
        readme.write_text(readme.read_text() + sentence)
        warned = "has the path /home/jo" in repr(publish(readme.parent))
        assert warned == ("/home" in sentence)
        assert card_of(hub) == readme.read_text()
    publish(readme.parent, license="MIT", languages=["no", "yue"])
    card = ModelCard(card_of(hub))
    assert (card.data.license, card.data.language) == ("mit", ["no", "yue"])
    assert card.text == ModelCard(readme.read_text()).text
    assert "README.md" not in publish(other).changes
    hub.models["user/tok"].push({"README.md": b"Edited on the Hub."})
    assert "README.md" not in publish(readme.parent).changes


def test_a_licence_stays_once_it_is_chosen(hub, publish, small, other):
    hub.create("user/tok", {"README.md": b"---\nlicense: mit\n---\n"})
    publish(small, languages="fr")
    assert publish(small).changes == {}
    publish(other)
    card = ModelCard(card_of(hub))
    assert (card.data.license, card.data.language) == ("mit", None)
    assert "## Figures" in card.text


def test_a_card_that_an_editor_saved_again_is_still_ours(hub, publish, refusal, small, copy):
    publish(small)
    readme = copy(small) / "README.md"
    readme.write_bytes(b"\xef\xbb\xbf" + readme.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert publish(readme.parent).changes == {}
    readme.write_text("---\nlicense: [\n---\n")
    assert "invalid YAML" in refusal(readme.parent)
    readme.write_text("Café", "utf-16")
    assert "not UTF-8" in refusal(readme.parent)


def test_a_folder_that_changed_after_training_is_remarked_on(hub, publish, refusal, small, copy):
    folder = copy(small)
    (folder / "model.safetensors").write_bytes(b"w")
    (folder / "tokenizer.json").write_text(backend(small).to_str())
    (folder / "config.yaml").write_bytes(b"\xef\xbb\xbfcorpus: {drop: [a]}\r\nchat: qwen3")
    shown = " ".join(repr(publish(folder)).split())
    for note in ("doesn't list model.safetensors", "figures are stale", "patterns of corpus.drop"):
        assert note in shown
    (folder / "config.yaml").write_text("corpus: jo/private")
    assert "no longer the record of a run" in refusal(folder)


def test_an_extended_model_replaces_its_base_and_its_card_runs(hub, publish, tmp_path):
    base = save_model(tmp_path / "Jo Private", "llama", shard_size="20kB")
    publish(base)
    extended = tokenloom.extend(base=base, words=["zebrafish"], out=tmp_path / "extended")
    publish(extended)
    assert not any(b"/Jo Private" in each for each in hub.received)
    example = {}
    exec(re.search(r"```python\n(.*?)```", card_of(hub), re.S)[1], example)
    assert example["name"] == "user/tok"
    (new_id,) = example["tokenizer"].encode("zebrafish")
    assert 320 <= new_id < example["model"].get_input_embeddings().num_embeddings
