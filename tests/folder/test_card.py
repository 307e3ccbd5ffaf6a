import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from support.runs import file_bytes
from support.texts import SMALL, write_jsonl
from tokenloom.folder.public import (
    file_name,
    hub_metadata,
    languages_of,
    public_config,
    public_manifest,
)


def test_the_card_has_the_template_and_a_config_that_repeats_the_run(train, tmp_path, monkeypatch):
    write_jsonl(tmp_path / "en.jsonl", SMALL[:3])
    template = "{% for m in messages %}\n```\n{{ m.content }}<|endoftext|>{% endfor %}"
    corpus = {"path": tmp_path / "en.jsonl", "group_by": "file"}
    first = train(
        corpus=corpus, vocab_size=300, chat={"template": template}, specials={"bos": None}
    )
    text = (first.path / "README.md").read_text()
    assert ModelCard(text).data.language == ["en"]
    assert str(tmp_path) not in text
    blocks = {token.info: token.content for token in MarkdownIt().parse(text)}
    assert blocks["jinja"] == f"{template}\n"
    (tmp_path / "config.yaml").write_text(blocks["yaml"])
    monkeypatch.chdir(tmp_path)
    again = train(config="config.yaml", threads=1)
    for name in ("tokenizer.json", "README.md"):
        assert file_bytes(again, name) == file_bytes(first, name)


@pytest.mark.parametrize(
    ("groups", "codes"),
    [
        ("en pt-BR zh_Hans swh_Latn code", "code en pt swh zh"),
        ("all web law english web_Text", ""),
        ("py js ts code", "code"),
    ],
)
def test_only_real_codes_are_languages(groups, codes):
    assert languages_of(groups.split()) == codes.split()


def test_only_hub_ids_are_datasets_and_base_models():
    paths = ["acme/news", "hf://datasets/acme/web@v1/en/*.parquet", "/data/a", "s3://acme/b"]
    corpus = {"path": None, "sources": {"a": {"path": paths}, "b": {"path": "<given in Python>"}}}
    metadata = hub_metadata({"corpus": corpus, "base": "acme/model"})
    assert (metadata["datasets"], metadata["base_model"]) == (
        ["acme/news", "acme/web"],
        "acme/model",
    )
    for base in ("/acme/model", "<given in Python>", None):
        assert hub_metadata({"base": base}).keys() == {"library_name", "tags"}


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("/home/jo/my data/", "my data"),
        ("C:\\Users\\jo\\a.txt", "a.txt"),
        ("file:///home/jo/a.txt", "a.txt"),
        ("zip://in/a.txt::/home/jo/b.zip", "zip://in/a.txt::b.zip"),
        ("https://jo:secret@a.example/b.txt?key=secret", "https://a.example/b.txt"),
    ],
)
def test_a_local_path_becomes_a_name(location, name):
    assert file_name(location) == name


def test_paths_are_cut_under_every_key_and_text_never_is():
    text = """
        specials: {eos: /a/b, extra: [/a/b]}
        pre_tokenizer: {pattern: /a/b}
        corpus: {drop: [/a/b], data_files: [en/a.json], path: acme/news}
        keep: [/a/b]
        chat: {template: "/a/{{ b }}"}
    """
    assert public_config(yaml.safe_load(text)) == yaml.safe_load(text)
    paths = """
        counts: [/home/jo/a]
        words: lists/a
        model: {parallel: lists/a}
        chat: {template: lists/a}
        corpus: {sources: {drop: {path: [/home/jo/a], data_dir: /home/jo/a}}}
        unforeseen: ~/jo/a
    """
    cut = paths.replace("/home/jo/", "").replace("lists/", "").replace("~/jo/", "")
    assert public_config(yaml.safe_load(paths)) == yaml.safe_load(cut)
    assert public_config({"cluster": "tcp://scheduler:8786"}) == {"cluster": None}


def test_notes_lose_their_paths():
    notes = ["As in /home/Jo Doe/base.", "See /srv/x/y.txt, and/or </s> at https://a.example/b/c."]
    assert public_manifest({"notes": notes}, {"base": "/home/Jo Doe/base"})["notes"] == [
        "As in base.",
        "See y.txt, and/or </s> at https://a.example/b/c.",
    ]
