"""Paths, folders, sources and shards."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tokenloom.config.schema import GIVEN_IN_PYTHON, SourceConfig
from tokenloom.corpus import plan
from tokenloom.corpus.faults import ReadTally

pytestmark = pytest.mark.fast


@pytest.fixture
def folder(corpus, monkeypatch):
    """Writes files, and makes their folder the working one."""
    monkeypatch.chdir(corpus.folder)

    def write(files):
        for name, content in files.items():
            corpus.write(name, content)

    return write


def test_a_glob_that_matches_nothing_is_named_even_beside_a_real_file(corpus, folder):
    folder({"a.txt": "a"})
    for path in ("missing/*.txt", ("a.txt", "missing/*.txt")):
        assert "missing/*.txt matches no file" in corpus.refusal(path)


def test_a_missing_path_gets_the_nearest_name(corpus, folder):
    folder({"data/train/a.txt": "a"})
    assert "Did you mean data/train?" in corpus.refusal("data/trian")
    assert "no file or folder other/a.txt" in corpus.refusal("other/a.txt")


@pytest.mark.parametrize("path", ["", ()])
def test_an_empty_path_is_not_the_default_corpus(corpus, path):
    assert "corpus.path is empty" in corpus.refusal(path)


@pytest.mark.parametrize(
    "path", ["数据 [1]/x[1].txt", "数据 [1]", "数据 [1]/*.txt", "~/**/x*", "*"]
)
def test_odd_names_are_taken_literally(corpus, folder, monkeypatch, path):
    monkeypatch.setenv("HOME", str(corpus.folder))
    folder({"数据 [1]/x[1].txt": "a"})
    assert corpus.read(path).texts == ["a"]


def test_a_file_that_is_named_twice_is_read_once(corpus, folder):
    folder({"d/a.txt": "a"})
    assert corpus.read(("d", "d/*.txt", "./d/a.txt")).texts == ["a"]


def test_a_dataset_folder_is_its_data(corpus, folder):
    data = {"a.jsonl": [{"text": "a" * 100}], "b.csv": "text\nb", "c.txt": "c", "d.json": '["d"]'}
    beside = ["README.md", "LICENSE", "dataset_info.json", "fetch.py", "logo.png", ".git/HEAD"]
    folder(data | dict.fromkeys(beside, "not corpus"))
    read = corpus.read(".")
    assert sorted(read.texts) == ["a" * 100, "b", "c", "d"]
    assert (read.tally.files, read.tally.ignored_files) == (4, len(beside))


def test_a_source_tree_is_all_text(corpus, folder):
    kept = {
        "README.md": "# A",
        "main.py": "x = 1\n" * 9,
        "package.json": '{"a": 1}',
        "t.csv": "a,b",
    }
    left = {"a.out": b"\x7fELF\0", "f.jsonl": "{}", "node_modules/x/i.js": "x", ".env": "KEY=1"}
    folder(kept | left)
    (corpus.folder / "loop").symlink_to(corpus.folder)
    (corpus.folder / "dangling").symlink_to("nowhere")
    read = corpus.read(".")
    assert read.texts == list(kept.values())
    assert (read.tally.files, read.tally.ignored_files) == (4, 5)


def test_text_that_cannot_be_read_is_not_passed_over_in_a_folder(corpus, folder):
    folder({"a/a.txt": "text".encode("utf-16"), "b/a.txt": "a"})
    (corpus.folder / "b/b.jsonl").symlink_to("nowhere")
    assert "corpus.encoding" in corpus.failure("a")
    assert "b.jsonl: no such file" in corpus.refusal("b")


def test_a_folder_without_corpus_is_refused(corpus, folder):
    folder({"d/a.png": "x"})
    assert "d holds no file of text or records" in corpus.refusal("d")


def test_a_pipe_is_refused_without_waiting_on_it(corpus):
    os.mkfifo(corpus.folder / "pipe")
    assert "is a pipe" in corpus.refusal(str(corpus.folder / "pipe"))


def test_format_overrides_names(corpus, folder):
    folder({"d/part-0": [{"text": "a"}], "d/README.md": "no", "e.json": "[1]"})
    assert corpus.read("d", format="jsonl").texts == ["a"]
    assert corpus.read("e.json", format="text").texts == ["[1]"]


def test_small_text_files_share_shards_and_records_do_not(corpus, folder, monkeypatch):
    monkeypatch.setattr(plan, "BUNDLE_BYTES", 10_000)
    folder({f"{name}.txt": name * 4000 for name in "abc"} | {"d.jsonl": [{"text": "d"}]})
    assert [(s.name, s.size, s.holds_gil, s.groups) for s in corpus.plan(".")] == [
        ("a.txt and 1 more", 8000, False, ("all",)),
        ("d.jsonl", 14, True, ("all",)),
        ("c.txt", 4000, False, ("all",)),
    ]


def test_groups_by_file(corpus, folder):
    folder({"en.1.txt": "a", "x/en.2.jsonl": [{"text": "b"}], "de.txt": "c"})
    groups = corpus.read(".", group_by="file").groups
    assert {group: sorted(texts) for group, texts in groups.items()} == {
        "en": ["a", "b"],
        "de": ["c"],
    }


def test_sources_are_groups_and_share_the_budget(corpus, folder):
    folder({f"{name}.jsonl": [{"text": name * 2}] * 9 for name in "abc"})
    sources = {
        "a": SourceConfig("a.jsonl"),
        "b": SourceConfig("b.jsonl", group="other"),
        "c": SourceConfig("c.jsonl", max_bytes=2),
    }
    read = corpus.read(sources=sources, max_bytes=12)
    assert read.groups == {"a": ["aa"] * 3, "other": ["bb"] * 3, "c": ["cc"]}
    assert [shard.source for shard in read.shards] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "keys", [{"column": "b"}, {"where": ("n > 1",)}, {"group_by": "lang"}, {"split": "train"}]
)
def test_a_key_that_cannot_apply_is_refused_unless_inherited(corpus, folder, keys):
    folder({"a.txt": "a"})
    [key] = keys
    sources = {"s": SourceConfig("a.txt", **keys)}
    assert f"corpus.{key} doesn't apply" in corpus.refusal("a.txt", **keys)
    assert f"corpus.{key} doesn't apply" in corpus.refusal(**keys)
    assert f"corpus.sources.s.{key} doesn't apply" in corpus.refusal(sources=sources)
    assert corpus.read(sources=sources, **keys).groups == {"s": ["a"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sources": {"s": SourceConfig()}}, "Set corpus.sources.s.path"),
        ({"path": "a.txt", "sources": {"s": SourceConfig("b.txt")}}, "would not be read"),
        ({"group": "g", "group_by": "file"}, "both name the group"),
        ({"path": "a.txt", "data": ["a"]}, "Both data and corpus.path"),
        ({"path": GIVEN_IN_PYTHON}, "Pass it again"),
    ],
)
def test_keys_that_contradict_are_refused(corpus, keys, message):
    assert message in corpus.refusal(**keys)


def test_identity_follows_the_file_and_every_setting(corpus, folder):
    folder({"a.jsonl": [{"text": "a", "b": "b"}]})
    settings = [
        {},
        {"column": "b"},
        {"format": "json"},
        {"group": "g"},
        {"group_by": "b"},
        {"where": ("b == b",)},
        {"drop": ("a",)},
        {"max_bytes": 9},
        {"max_document_bytes": 9},
        {"encoding": "cp1252"},
        {"on_error": "skip"},
    ]
    identities = [corpus.plan("a.jsonl", **keys)[0].identity for keys in settings]
    assert corpus.plan(str(Path("a.jsonl").absolute()), holdout=0)[0].identity == identities[0]
    os.utime("a.jsonl", ns=(1, 1))
    identities.append(corpus.plan("a.jsonl")[0].identity)
    assert len(set(identities)) == len(identities)


def test_tallies_add_up_and_survive_json():
    first = ReadTally(files=1, broken=4, broken_examples=list("aceg"))
    second = ReadTally(**json.loads(json.dumps(dataclasses.asdict(first))))
    assert first + second == ReadTally(files=2, broken=8, broken_examples=list("aacce"))


def test_the_default_corpus_is_the_standard_library_without_its_tests(corpus):
    groups = corpus.read(group_by="file").groups
    assert groups["argparse"] == [Path(argparse.__file__).read_bytes().decode()]
    assert "topics" in groups
    assert not {"test_argparse", "regrtest", "_pip", "easy_install"} & set(groups)


def test_local_files_need_no_heavy_import(corpus):
    path = corpus.write("a.jsonl", [{"text": "a", "lang": "en"}, {"text": "", "lang": "en"}])
    script = f"""
import sys
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import plan_shards
[shard] = plan_shards(CorpusConfig({path!r}, group_by="lang", drop=("x",)), splits_cleanly=max)
heavy = "datasets", "pandas", "huggingface_hub", "torch", "fsspec"
print(len(list(shard.batches(ReadTally()))), *filter(sys.modules.get, heavy))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


def test_the_rules_that_name_a_shard_for_a_resume_print_as_released(corpus):
    path = corpus.write("a.jsonl", [{"text": "a", "n": 2}])
    [shard] = corpus.plan(path, where=("n > 1",))
    assert repr(shard.rules) == (
        "Rules(columns=('text',), group='all', group_by=None, "
        "where=(Comparison(column='n', sign='>', values=(1,)),), drop=(), max_bytes=None, "
        "max_document_bytes=None, encoding='utf-8', skip=False)"
    )
