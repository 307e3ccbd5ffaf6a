"""Whole runs: what they count, what they record, and what they warn of."""

import json
import os

import pytest
import yaml

import tokenloom
from support.runs import assert_user_error, cli, file_bytes, manifest, merges, table
from support.texts import SMALL
from tokenloom.commands.configure import configure
from tokenloom.counts import build

WORDS = {"harbour": 900, "lantern": 500, "harp lane": 37, "zebra": 1}


def write(path, content):
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return path


def stored(folder):
    return yaml.safe_load(file_bytes(folder, "config.yaml"))


@pytest.mark.parametrize("engine", ["tokenizers", "native"])
def test_a_frequency_list_counts_as_its_repeated_words_do(tmp_path, count, train, engine):
    path = write(tmp_path / "a.tsv", "".join(f"{word}\t{n}\n" for word, n in WORDS.items()))
    corpus = {"path": path, "header": False, "column": 0, "count_column": 1}
    repeated = [word for word, times in WORDS.items() for _ in range(times)]
    listed, plain = count(corpus=corpus, engine=engine), count(repeated)
    assert table(listed) == table(plain)
    assert manifest(listed)["groups"] == manifest(plain)["groups"]
    assert merges(train(counts=listed, vocab_size=272)) == merges(train(repeated, vocab_size=272))


def test_huge_counts_cost_no_time(tmp_path, count):
    path = write(tmp_path / "a.csv", f"word,n\nthe,{10**12}\nof the,3\n")
    counted = table(count(corpus={"path": path, "count_column": "n"}))
    assert counted == {("all", "the"): 10**12, ("all", "of"): 3, ("all", " the"): 3}


def test_the_summary_shows_columns_groups_and_the_files_left_out(tmp_path):
    for name in ("de", "ru"):
        row = {"q": "aaa", "a": "b", "lang": f"{name}\xa0x"}
        write(tmp_path / f"{name}.jsonl", f"{json.dumps(row)}\n" * 10)
    keys = ["corpus.column=[q,a]", "corpus.group_by=lang", "corpus.max_bytes=20", "out=o"]
    shown = " ".join(cli("count", "corpus.path=*.jsonl", *keys, cwd=tmp_path).stdout.split())
    for part in ("Columns: a 25%, q 75%", "de\\xa0x", "left out ru.jsonl", "corpus.sample=spread"):
        assert part in shown


def test_a_listed_column_that_no_row_has_is_an_error(count):
    with pytest.raises(tokenloom.UserError, match="no row has nothing"):
        count([{"text": "a"}] * 200, corpus={"column": ["text", "nothing"]})


def test_an_edit_that_keeps_size_and_time_is_noticed_on_resuming(tmp_path, count, monkeypatch):
    for name in "ab":
        write(tmp_path / f"{name}.jsonl", '{"text": "old"}')
    keys = {"corpus": f"{tmp_path}/*.jsonl", "out": tmp_path / "out"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(build, "_WORTH_RESUMING_BYTES", -1)
        patch.setattr(build, "reduce_parts", lambda *arguments, **keys: 1 / 0)
        count(**keys)
    before = (tmp_path / "a.jsonl").stat()
    write(tmp_path / "a.jsonl", '{"text": "new"}')
    os.utime(tmp_path / "a.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))
    result = count(**keys)
    assert table(result) == {("all", "new"): 1, ("all", "old"): 1}
    assert result._outcome._manifest["resumed_shards"] == 1


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A folder with `counts`, and the corpus keys that they were made with."""
    home = tmp_path_factory.mktemp("counted")
    write(home / "a.txt", " ".join(SMALL[:3]))
    corpus = {"drop": ["secret"], "sources": {"web": {"path": "a.txt"}}}
    write(home / "a.yaml", {"corpus": corpus})
    cli("count", "--config", "a.yaml", "out=counts", cwd=home, check=True)
    return home, corpus


def against(counted, changes, counts="counts"):
    home, corpus = counted
    write(home / "b.yaml", {"corpus": corpus | changes})
    return cli("train", "--config", "b.yaml", f"counts={counts}", "--cfg", "job", cwd=home)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"drop": ["secret", "hunter2"]}, "corpus.drop"),
        ({"sources": {"web": {"path": "a.txt", "drop": ["hunter2"]}}}, "corpus.sources.web.drop"),
        ({"sources": {"new": {"path": "a.txt", "drop": ["hunter2"]}}}, "corpus.sources.new.drop"),
    ],
)
def test_counts_that_lack_a_pattern_are_refused(counted, changes, key):
    assert_user_error(against(counted, changes), f"{key} has 'hunter2'")


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({}, ""),
        ({"sources": {"web": "a.txt", "new": "b.txt"}}, "in corpus.sources.new."),
        ({"sources": {"web": "b.txt"}}, "in corpus.sources.web.path."),
        ({"drop": [], "max_bytes": "1MB"}, "in corpus.drop, corpus.max_bytes."),
        ({"holdout": 0.2}, "corpus.holdout is 0.2"),
    ],
)
def test_other_differences_from_the_counts_are_named(counted, changes, key):
    done = against(counted, changes)
    assert done.returncode == 0
    assert key in done.stderr if key else not done.stderr


def test_a_sum_of_counts_remembers_the_part_that_lacks_a_pattern(counted, count):
    home, _ = counted
    total = count(counts=[home / "counts", count(corpus=home / "a.txt")])
    assert_user_error(against(counted, {}, total.path), "corpus.drop has 'secret'")


def test_a_folder_trained_from_counts_records_their_corpus_and_repeats(counted, train, caplog):
    home, _ = counted
    first = train(counts=home / "counts", vocab_size=280)
    corpus = stored(first)["corpus"]
    assert (corpus["drop"], corpus["sources"]) == (["secret"], {"web": {"path": f"{home}/a.txt"}})
    again = train(config=first.path / "config.yaml")
    assert (file_bytes(again), stored(again)) == (file_bytes(first), stored(first))
    assert not caplog.text


def test_several_config_files_are_layered_in_order(tmp_path):
    team = write(tmp_path / "team.yaml", {"vocab_size": 300, "threads": 1})
    mine = write(tmp_path / "mine.yaml", {"vocab_size": 400})
    shown = yaml.safe_load(cli("train", "--config", team, "--config", mine, "--cfg", "job").stdout)
    assert (shown["vocab_size"], shown["threads"]) == (400, 1)
    assert configure("train", [mine, team], {}).config.vocab_size == 300


def test_a_stored_commit_goes_with_its_path(tmp_path):
    file = write(tmp_path / "a.yaml", {"corpus": {"path": "acme/a", "revision": "a" * 40}})
    assert configure("train", file, {"corpus": "mine.txt"}).config.corpus.revision is None
    assert configure("train", file, {"corpus": "acme/a"}).config.corpus.revision == "a" * 40


def test_keys_that_do_nothing_are_named_even_at_their_defaults(train, caplog):
    defaults = vars(configure("train", None, {}).config.model)
    model = {key: defaults[key] for key in ("transition", "window", "byte_fallback")}
    result = train(SMALL[:3], vocab_size=270, model=model, base_revision="v1")
    for key in ("model.transition", "model.window", "model.byte_fallback", "base_revision"):
        assert key in caplog.text
    caplog.clear()
    train(SMALL[:3], config=result.path / "config.yaml")
    assert "model.window" not in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "a: " + "[" * 5000 + "]" * 5000,
        "normalizer: {steps: " + "[" * 200 + "]" * 200 + "}",
        "a: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
    ],
    ids=["flow", "steps", "loop", "doubling"],
)
def test_yaml_without_a_bottom_is_refused_in_a_line(tmp_path, content):
    assert_user_error(cli("train", "--config", write(tmp_path / "a.yaml", content)), "too deeply")


def test_so_is_such_an_argument():
    assert_user_error(cli("train", "normalizer.steps=" + "[" * 5000 + "]" * 5000), "too deeply")
