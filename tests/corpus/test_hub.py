"""Hub datasets, through the real clients. One child process serves all the tests."""

import gzip
import io
import json
import random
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
from tokenloom.corpus.plan import as_read, plan_shards
from tokenloom.errors import UserError

waits = []
time.sleep = waits.append  # The client's own pauses between retries too
hosts = set()
sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and hosts.add(args[0]))
shards = []
for line in sys.stdin:
    keys, tally, answer = json.loads(line), ReadTally(), {"groups": {}}
    try:
        if keys:
            shards = plan_shards(CorpusConfig(**keys), splits_cleanly=max)
            answer["stored"] = vars(as_read(CorpusConfig(**keys), shards))
        answer["shards"] = [[s.name, s.identity, s.remote, s.size] for s in shards]
        for shard in pickle.loads(pickle.dumps(shards)):
            for batch in shard.batches(tally):
                answer["groups"].setdefault(batch.group, []).extend(batch.texts.to_pylist())
    except UserError as error:
        answer["error"] = f"{type(error).__name__}: {error}"
    facts = {"tally": dataclasses.asdict(tally), "torch": "torch" in sys.modules}
    print(json.dumps(answer | facts | {"hosts": list(hosts), "waits": waits}), flush=True)
    waits.clear()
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
        ({"path": "acme/script"}, "corpus.revision=refs/convert/parquet"),
        ({"path": "acme/absent"}, "If it is private, log in first"),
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


@pytest.mark.parametrize(
    ("page", "texts"),
    [
        ("/viewer/de/train?row=3", ["ein"]),
        ("/tree/v1/en", ["old"]),
        ("/blob/v1/en/a.jsonl", ["old"]),
        ("/resolve/main/en/a.jsonl?download=true", ["one"]),
        ("/?config=en", ["one"]),
    ],
)
def test_a_web_address_means_the_dataset_and_repeats_at_its_commit(hub, read, page, texts):
    files = {"README.md": CARD, "en/a.jsonl": lines("one"), "de/a.jsonl": lines("ein")}
    hub.add_dataset("acme/paged", files)
    hub.add_dataset("acme/paged", {"en/a.jsonl": lines("old")}, "v1")
    result = read(path=f"{hub.url}/datasets/acme/paged{page}")
    assert result["groups"] == {"all": texts}, result
    for revision in ("main", "v1"):
        hub.add_dataset("acme/paged", {"en/a.jsonl": lines("moved")}, revision)
    assert read(**result["stored"])["groups"] == {"all": texts}


def test_each_dataset_of_a_list_is_pinned(hub, read):
    commits = [hub.add_dataset(f"acme/{name}", {"a.jsonl": lines(name)}) for name in "ab"]
    assert read(path="acme/a")["stored"]["revision"] == commits[0]
    stored = read(path=["acme/a", "hf://datasets/acme/b"])["stored"]
    assert stored["path"] == [f"acme/a@{commits[0]}", f"acme/b@{commits[1]}"]
    hub.add_dataset("acme/b", {"a.jsonl": lines("moved")})
    assert read(**stored)["groups"] == {"all": ["a", "b"]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.zip"])
def test_a_commit_to_another_file_keeps_a_shards_identity(hub, read, name):
    files = {name: zipped("b.jsonl", lines("a")) if name == "a.zip" else lines("a")}
    hub.add_dataset("acme/edited", files)
    [before] = read(path="acme/edited")["shards"]
    hub.add_dataset("acme/edited", files | {"README.md": b"# Edited"})
    [after] = read(path="acme/edited")["shards"]
    assert before[0] != after[0]
    assert before[1] == after[1]


@pytest.mark.parametrize("path", ["acme/gated", "hf://datasets/acme/gated/a.jsonl"])
def test_a_gated_dataset_says_where_to_accept_its_terms(hub, read, path):
    hub.add_dataset("acme/gated", {"README.md": b"# Gated", "a.jsonl": lines("a")})
    hub.gated.add("acme/gated")
    assert "acme/gated is gated. Accept its terms" in read(path=path)["error"]


def test_200_row_groups_take_under_20_requests_and_survive_rate_limits(hub, read, monkeypatch):
    draw, sink = random.Random(0), io.BytesIO()
    texts = [draw.randbytes(1500).hex() for _ in range(2000)]
    pq.write_table(pa.table({"id": range(2000), "text": texts}), sink, row_group_size=10)
    for name in ("groups", "limited"):
        hub.add_dataset(f"acme/{name}", {"data/train.parquet": sink.getvalue()})
    hub.requests.clear()
    with monkeypatch.context() as patch:
        patch.setattr(hub, "latency", 0.05)
        assert read(path="acme/groups")["groups"] == {"all": texts}
    assert len(hub.requests) < 20, hub.requests

    hub.requests.clear()
    monkeypatch.setattr(hub, "rate_limited", {1, *range(4, 100, 3)})
    result = read(path="acme/limited")
    assert result["groups"] == {"all": texts}, result.get("error")
    assert len(result["waits"]) >= 5
    assert min(result["waits"]) >= 41


def test_a_hundred_configurations_are_listed_once(hub, read):
    names = [f"l{number}" for number in range(100)]
    configs = "".join(f"- {{config_name: {name}, data_files: {name}/*}}\n" for name in names)
    files = {f"{name}/a.jsonl": lines(name) for name in names}
    hub.add_dataset("acme/many", files | {"README.md": f"---\nconfigs:\n{configs}---\n".encode()})
    hub.requests.clear()
    assert read(path="acme/many", name=names)["groups"] == {name: [name] for name in names}
    others = [r.path for r in hub.requests if not r.path.endswith("a.jsonl")]
    assert sum("/tree/" in path for path in others) <= 3
    assert len(others) < 40
