"""However a corpus is stored, it gives one tokenizer."""

import csv
import gzip
import io
import json

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hub import LoopbackHub
from support.runs import file_bytes, merges, real_cli, spec
from support.texts import SMALL
from tokenloom import UserError

TEXTS = [*SMALL[:30], 'a "quote"; a, comma\tand tab\r\nCRLF\n\nblank', "007", "NA", "2024-03-01"]


@pytest.fixture(scope="module")
def expected(train):
    # Trained to exhaustion, so that any changed character changes the file.
    return file_bytes(train(TEXTS))


def _delimited(delimiter, header="text", title="", end="\r\n"):
    out = io.StringIO(newline="")
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end)
    writer.writerow(["id", header])
    for index, text in enumerate(TEXTS):
        writer.writerow([index, text])
        out.write(end * (index % 7 == 0))
    return (title + out.getvalue()).encode("utf-8-sig")


def _jsonl(key="text", end="\n"):
    return end.join(json.dumps({key: text, "n": float("nan")}) for text in TEXTS).encode()


def _parquet():
    out = io.BytesIO()
    pq.write_table(pa.table({"Text": [*TEXTS, None, ""]}), out, row_group_size=7)
    return out.getvalue()


FILES = {
    "plain.jsonl": _jsonl(),
    "语料 一.jsonl": b"\xef\xbb\xbf" + _jsonl("Text", "\r\n\r\n"),
    "packed.jsonl.gz": gzip.compress(_jsonl()),
    "array.json": json.dumps([{"Text": text} for text in TEXTS], indent=1).encode("utf-8-sig"),
    "my corpus.csv": _delimited(","),
    "semicolons.csv": _delimited(";", "Text", "Export of March\r\n\r\n"),
    "数据.tsv": _delimited("\t", "Text", "A title\r\n"),
    "x[1].parquet": _parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_files(train, expected, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert file_bytes(train(corpus={"path": tmp_path / name})) == expected


def test_python_objects_and_saved_datasets(train, expected, tmp_path):
    dataset = datasets.Dataset.from_dict({"text": TEXTS})
    dataset.save_to_disk(tmp_path / "saved")
    streaming = dataset.to_iterable_dataset(num_shards=3)
    for data in (dataset, streaming, pd.DataFrame({"body": TEXTS}), iter(reversed(TEXTS))):
        assert file_bytes(train(data)) == expected
    assert file_bytes(train(corpus={"path": tmp_path / "saved"})) == expected


def test_a_hub_dataset(expected, tmp_path):
    with LoopbackHub() as hub:
        hub.add_dataset("acme/news", {"train.parquet": FILES["x[1].parquet"]})
        environment = hub.environment(tmp_path / "home")
        real_cli(
            "train", "corpus.path=acme/news", "out=tok", cwd=tmp_path, env=environment, check=True
        )
    assert file_bytes(tmp_path / "tok") == expected


def test_line_ends_and_blank_lines_are_learned(train, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf" + b"if x:\r\n\ty\none\n\ntwo\n\n" * 20)
    result = train(corpus={"path": tmp_path / "a.txt"})
    assert {":čĊ", "ĊĊ"} <= set(spec(result)["model"]["vocab"])
    assert ["ï", "»"] not in merges(result)


def test_the_config_of_a_run_on_python_data_asks_for_the_data(train):
    first = train(TEXTS, vocab_size=400)
    with pytest.raises(UserError, match="Python object"):
        train(config=first.path / "config.yaml")
    assert file_bytes(train(TEXTS, config=first.path / "config.yaml")) == file_bytes(first)


@pytest.mark.parametrize("pattern", ["", "**/*", "*"])
def test_earlier_outputs_inside_the_corpus_are_not_read(train, count, tmp_path, pattern):
    (tmp_path / "a.txt").write_text(SMALL[0])
    corpus = {"path": tmp_path / pattern}
    first = train(corpus=corpus, out=tmp_path / "outputs/tok")
    count(corpus=corpus, out=tmp_path / "counts")
    assert file_bytes(train(corpus=corpus)) == file_bytes(first)


def test_json_lines_without_a_name_to_tell_are_warned_of(train, tmp_path, caplog):
    (tmp_path / "wiki_00").write_bytes(_jsonl())
    train(corpus={"path": tmp_path}, vocab_size=300)
    assert "corpus.format=jsonl" in caplog.text


def test_what_only_looks_like_a_corpus_is_refused(train, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_json(tmp_path / "frame.json")
    (tmp_path / "good.csv").write_text("text;score\nsome words;0,5\n")
    (tmp_path / "hollow.jsonl").write_text('{"text": ""}\n')
    with pytest.raises(UserError, match='orient="records"'):
        train(corpus={"path": tmp_path / "frame.json"})
    with pytest.raises(UserError, match="names of files"):
        train([str(tmp_path / "frame.json"), tmp_path / "good.csv"])
    with pytest.raises(UserError, match="has a comma"):
        train(corpus={"path": tmp_path / "good.csv", "where": ["score > 0.1"]})
    with pytest.raises(UserError, match="The source b has no text"):
        train(corpus={"sources": {"a": tmp_path / "good.csv", "b": tmp_path / "hollow.jsonl"}})
