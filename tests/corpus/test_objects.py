"""Data that is given in Python, and the folders that `datasets` writes and reads."""

import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tokenloom.config.schema import SourceConfig
from tokenloom.corpus.faults import ReadTally
from tokenloom.errors import TransientError, UserError

TEXTS = ['a, "b"; c', "if x:\r\n\ty\n", "007", "NA", "数据 🦊", "2024-03-01"]


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))


@pytest.fixture
def dataset():
    return datasets.Dataset.from_dict({"id": range(len(TEXTS)), "Text": TEXTS})


def test_one_corpus_gives_the_same_documents_in_every_form(corpus, dataset):
    frame, folder = dataset.to_pandas(), corpus.folder
    dataset.save_to_disk(folder / "saved 数据", num_shards=2)
    frame.to_json(folder / "a b.jsonl", orient="records", lines=True)
    frame.to_json(folder / "a.json", orient="records", indent=2)
    frame.to_csv(folder / "数据.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_csv(folder / "a.tsv.gz", sep="\t", index=False)
    frame.to_parquet(folder / "a.parquet")
    for path in folder.iterdir():
        assert corpus.read(str(path)).texts == TEXTS, path
    for data in (
        TEXTS,
        iter(TEXTS),
        np.array(TEXTS),
        [TEXTS[:2], TEXTS[2:]],
        dataset.to_list(),
        frame,
        frame["Text"],
        pa.Table.from_pandas(frame),
        pa.array(TEXTS),
        dataset,
        dataset["Text"],
        dataset.to_iterable_dataset(num_shards=2),
        datasets.DatasetDict(test=dataset.select([0]), train=dataset),
        datasets.IterableDatasetDict(only=dataset.to_iterable_dataset()),
    ):
        read = corpus.read(data=data)
        assert read.texts == TEXTS, type(data)
        assert (read.shards[0].identity, read.shards[0].portable) == (None, False)


def test_a_dataset_is_read_as_its_owner_sees_it(corpus, dataset):
    def shout(row):
        return {"Text": row["Text"].upper()}

    stream = dataset.to_iterable_dataset()
    for view in (
        dataset.select([4, 1]),
        dataset.shuffle(seed=1).filter(lambda row: row["id"] > 1),
        dataset.with_transform(lambda rows: {"Text": [text * 2 for text in rows["Text"]]}),
        stream.map(shout).skip(1),
        stream.filter(lambda row: row["id"] > 1).shuffle(seed=1).take(3),
    ):
        assert corpus.read(data=view).texts == [row["Text"] for row in view]
    for view in (dataset.with_format("numpy"), stream.with_format("pandas")):
        assert corpus.read(data=view).texts == TEXTS
    two = datasets.Dataset.from_dict({"a": ["x"], "b": ["y"]})
    assert corpus.read(data=two.with_format(None, columns=["b"])).texts == ["y"]


def test_keys_apply_to_a_data_frame(corpus):
    frame = pd.DataFrame(
        {"body": ["a1", None, "b", "c"], "n": [1, 1, None, 1], "lang": ["en", "en", "en", "de"]}
    )
    read = corpus.read(data=frame, where=("n > 0",), group_by="lang", drop=(r"\d",))
    assert read.groups == {"en": ["a"], "de": ["c"]}
    assert (read.tally.empty, read.tally.filtered) == (1, 1)


def test_conversations(corpus):
    chat = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    for data in ([chat], chat, [{"messages": chat}], pd.DataFrame({"m": [np.array(chat)]})):
        assert corpus.read(data=data).texts == ["hi", "hello"]


def test_an_endless_generator_stops_at_max_bytes(corpus):
    assert corpus.read(data=iter(lambda: "ab", None), max_bytes=7).texts == ["ab"] * 3


def test_a_generator_is_not_read_a_second_time(corpus):
    [shard] = corpus.read(data=(text for text in TEXTS)).shards
    with pytest.raises(UserError, match="can't be read again"):
        list(shard.batches(ReadTally()))


@pytest.mark.parametrize(("raised", "seen"), [(TimeoutError, TransientError), (KeyError, KeyError)])
def test_the_callers_own_errors_are_not_skipped(corpus, raised, seen):
    def texts():
        yield from ["a"] * 200
        raise raised

    with pytest.raises(seen):
        corpus.read(data=texts(), on_error="skip")


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        ("corpus.txt", {}, '"path"'),
        (Path("corpus.txt"), {}, '"path"'),
        ({"text": ["a"]}, {}, "of type dict"),
        ([], {}, "is empty"),
        (["a", 3], {}, "data, row 2: text is int"),
        (["a", "\ud83d"], {}, "data, row 2: the text holds half a surrogate pair"),
        (["a"], {"encoding": "cp1252"}, "corpus.encoding doesn't apply"),
        (["a"], {"split": "train"}, "corpus.split doesn't apply"),
        (["a"], {"group_by": "file"}, "needs files"),
    ],
)
def test_mistakes(corpus, data, keys, message):
    assert message in corpus.failure(data=data, **keys)


def test_a_saved_dataset_gives_one_split_and_only_its_own_files(corpus, dataset):
    path = str(corpus.folder)
    datasets.DatasetDict(train=dataset, test=dataset.select([2])).save_to_disk(path)
    datasets.load_from_disk(path)["train"].map(lambda row: row)  # Leaves a cache file.
    assert corpus.read(path).texts == corpus.read(f"file://{path}").texts == TEXTS
    assert corpus.read(path, split="test").texts == ["007"]
    assert "Did you mean test?" in corpus.refusal(path, split="tset")
    [entry] = json.loads((corpus.folder / "test/state.json").read_text())["_data_files"]
    (corpus.folder / "test" / entry["filename"]).unlink()
    assert "lacks its file" in corpus.refusal(path, split="test")


def test_a_plain_folder_has_splits_as_in_load_dataset(corpus):
    corpus.write("d/train.jsonl", [{"text": "a"}])
    corpus.write("d/test.jsonl", [{"text": "b"}])
    corpus.write("src/main.py", "c")
    path = str(corpus.folder / "d")
    assert corpus.read(path).texts == ["b", "a"]
    assert corpus.read(path, split="test").texts == ["b"]
    assert corpus.read(path, data_files="tr*").texts == ["a"]
    sources = {
        name: SourceConfig(str(corpus.folder / name), split="train") for name in ("d", "src")
    }
    assert corpus.read(sources=sources, split="train").groups == {"d": ["a"], "src": ["c"]}
    assert datasets.config.USE_PARQUET_EXPORT, "the caller's settings are put back"
