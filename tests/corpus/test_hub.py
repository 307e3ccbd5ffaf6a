"""Hub datasets, through the real clients. One child process serves all the tests."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hub import LoopbackHub

READER = """
import dataclasses, json, pickle, sys, time
from tokenloom.config.schema import CorpusConfig
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import plan_shards
from tokenloom.errors import UserError

time.sleep = lambda seconds: None  # The client's own pauses between retries
hosts = set()
sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and hosts.add(args[0]))
shards = []
for line in sys.stdin:
    keys, tally, answer = json.loads(line), ReadTally(), {"groups": {}}
    try:
        if keys:
            shards = plan_shards(CorpusConfig(**keys), splits_cleanly=max)
        answer["shards"] = [[s.name, s.identity, s.remote, s.size] for s in shards]
        for shard in pickle.loads(pickle.dumps(shards)):
            for batch in shard.batches(tally):
                answer["groups"].setdefault(batch.group, []).extend(batch.texts.to_pylist())
    except UserError as error:
        answer["error"] = f"{type(error).__name__}: {error}"
    facts = {"tally": dataclasses.asdict(tally), "torch": "torch" in sys.modules}
    print(json.dumps(answer | facts | {"hosts": list(hosts)}), flush=True)
"""
CARD = b"""---
configs:
- config_name: en
  data_files: en/*
- config_name: de
  data_files: de/*
---
"""


def lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


@pytest.fixture(scope="module")
def hub():
    with LoopbackHub() as hub:
        yield hub


@pytest.fixture(scope="module")
def read(hub, tmp_path_factory):
    """Plans and reads. Without keys, it reads the last plan again."""
    home = tmp_path_factory.mktemp("home")
    with subprocess.Popen(
        [sys.executable, "-c", READER],
        env=hub.environment(home),
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:

        def read(**keys):
            print(json.dumps(keys), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield read


def test_reads_the_train_split_a_shard_to_a_file_without_torch_or_other_hosts(hub, read):
    files = {
        "data/train-0.jsonl": lines("2024-03-01"),
        "data/train-1.jsonl": b'{"text": "b\\r\\n", "score": NaN}\n',
        "data/test-0.jsonl": lines("held"),
    }
    commit = hub.add_dataset("acme/news", files)
    result = read(path="acme/news")
    assert result["groups"] == {"all": ["2024-03-01", "b\r\n"]}
    assert [(name, remote, size) for name, _, remote, size in result["shards"]] == [
        (f"hf://datasets/acme/news@{commit}/{path}", True, len(files[path]))
        for path in list(files)[:2]
    ]
    assert not result["torch"]
    assert result["hosts"] == ["127.0.0.1"]
    assert read(path="hf://datasets/acme/news", split="test")["groups"] == {"all": ["held"]}
    assert read(path="acme/news", data_files="data/*-1.jsonl")["groups"] == {"all": ["b\r\n"]}


def parquet(texts):
    sink = io.BytesIO()
    pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), sink)
    return sink.getvalue()


def zipped(name, content):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr(name, content)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", b"text\n007\nNA\n", ["007", "NA"]),
        ("a.txt", b"\xef\xbb\xbfif x:\r\n\ty\n", ["if x:\r\n\ty\n"]),
        ("a.json.gz", gzip.compress(lines("a", "b")), ["a", "b"]),
        ("数据 [1].parquet", parquet(["a", None, "b"]), ["a", "b"]),
        ("a.zip", zipped("b.jsonl", lines("a")), ["a"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_on_the_hub_are_read_as_written(hub, read, name, content, texts):
    hub.add_dataset("acme/formats", {name: content})
    result = read(path="acme/formats")
    assert result["groups"] == {"all": texts}, result


def test_each_of_several_configurations_is_a_group_with_a_share_of_the_budget(hub, read):
    files = {
        "README.md": CARD,
        "en/a.jsonl": lines("one", "two"),
        "de/a.jsonl": lines("ein", "zwo"),
    }
    hub.add_dataset("acme/wiki", files)
    assert read(path="acme/wiki", name="de")["groups"] == {"all": ["ein", "zwo"]}
    both = read(path="acme/wiki", name=["en", "de"], max_bytes=8)
    assert both["groups"] == {"en": ["one"], "de": ["ein"]}
    assert read(path="acme/wiki", data_dir="de")["groups"] == {"all": ["ein", "zwo"]}
    assert "Choose from: en, de" in read(path="acme/wiki")["error"]
    assert "no configuration enn. Did you mean en?" in read(path="acme/wiki", name="enn")["error"]


def test_a_plan_keeps_its_commit_when_the_branch_moves(hub, read):
    first = hub.add_dataset("acme/moving", {"a.jsonl": lines("old")})
    before = read(path="acme/moving")
    hub.add_dataset("acme/moving", {"a.jsonl": lines("new")})
    assert read()["groups"] == {"all": ["old"]}
    after = read(path="acme/moving")
    assert after["groups"] == {"all": ["new"]}
    assert after["shards"][0][1] != before["shards"][0][1]
    assert read(path="acme/moving", revision=first)["shards"] == before["shards"]


def test_nothing_is_downloaded_beyond_max_bytes(hub, read):
    hub.add_dataset("acme/large", {f"part-{i}.jsonl": lines("x" * 100) for i in range(4)})
    result = read(path="acme/large", max_bytes=150)
    assert result["groups"] == {"all": ["x" * 100]}
    assert result["tally"]["unread_files"] == 2
    assert not hub.downloads("part-2.jsonl") + hub.downloads("part-3.jsonl")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "acme/absent"}, "neither a file, a folder nor a dataset on the Hub"),
        ({"split": "trian"}, "corpus.split: acme/small has no split trian. Did you mean train?"),
        ({"split": "train[:5%]"}, "corpus.max_bytes"),
        ({"revision": "v9"}, "corpus.revision: acme/small has no revision v9"),
        ({"name": "en"}, "corpus.name: acme/small has no configuration en"),
        ({"data_files": "b*.jsonl"}, "corpus.data_files"),
        ({"column": "txet"}, "Did you mean text?"),
        ({"path": "acme/script"}, "scripts are no longer supported"),
    ],
)
def test_mistakes_are_found_while_planning(hub, read, keys, message):
    hub.add_dataset("acme/small", {"a.jsonl": lines("a")})
    hub.add_dataset("acme/script", {"script.py": b"raise SystemExit"})
    result = read(**{"path": "acme/small"} | keys)
    assert result["error"].startswith("UserError")
    assert message in result["error"]
    assert "shards" not in result


@pytest.mark.parametrize("how", ["drop", 503, 429])
def test_a_fault_of_the_network_can_be_retried_and_is_never_skipped(hub, read, how):
    hub.add_dataset("acme/flaky", {"a.jsonl": lines("a"), "b.jsonl": lines("b")})
    hub.fail("b.jsonl", how)
    error = read(path="acme/flaky", on_error="skip")["error"]
    hub.faults.clear()
    assert error.startswith("TransientError: hf://datasets/acme/flaky@")
    assert "b.jsonl" in error
    assert read()["groups"] == {"all": ["a", "b"]}


def test_a_hub_that_is_down_is_a_passing_fault(hub, read):
    hub.fail("/api/datasets/acme/down", 500)
    assert read(path="acme/down")["error"].startswith("TransientError: acme/down")


def test_a_glob_on_the_hub_is_a_url_like_any_other(hub, read):
    hub.add_dataset("acme/globbed", {"x/en.txt": b"one", "x/de.txt": b"eins", "y/fr.txt": b"un"})
    result = read(path="hf://datasets/acme/globbed/x/*.txt", group_by="file")
    assert result["groups"] == {"de": ["eins"], "en": ["one"]}
