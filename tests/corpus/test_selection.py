"""Columns, `where` and groups mean the same in every format."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tokenloom.corpus import batches

pytestmark = pytest.mark.fast

ROWS = [
    {"text": "a", "lang": "en", "score": 0.95, "ok": True, "year": 2020},
    {"text": "b", "lang": "de", "score": 0.5, "ok": False, "year": 2021},
    {"text": "c", "lang": "zh-Hant", "score": None, "ok": True, "year": 2020},
    {"text": "d", "lang": "en", "score": 10.0, "ok": None, "year": 2022},
]
CHAT = [
    {"role": "user", "content": "hi"},
    {"role": "assistant", "content": None},
    {"role": "assistant", "content": "hello"},
]


def writer(corpus, name):
    def write(rows):
        path = corpus.folder / name
        if name.endswith("parquet"):
            pq.write_table(pa.Table.from_pylist(rows), path)
        elif name.endswith("csv"):
            with path.open("w", newline="") as file:
                table = csv.DictWriter(file, rows[0])
                table.writeheader()
                table.writerows(rows)
        else:
            corpus.write(name, rows if name.endswith("jsonl") else json.dumps(rows))
        return str(path)

    return write


@pytest.fixture(params=["a.jsonl", "a.csv", "a.parquet"])
def flat(request, corpus):
    return writer(corpus, request.param)


@pytest.fixture(params=["a.json", "a.parquet"])
def nested(request, corpus):
    return writer(corpus, request.param)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["score >= 0.9"], "ad"),
        (["score<2", "LANG = en"], "a"),
        (["lang != 'en'"], "bc"),
        (["lang in [de, zh-Hant, 'x, y']"], "bc"),
        (['lang not in ("en", "de")'], "c"),
        (["ok == true"], "ac"),
        (["score == null"], "c"),
        (["score != null"], "abd"),
        (["score != 0.5"], "ad"),
        (["year == '2020'"], "ac"),
    ],
)
def test_where(corpus, flat, where, kept):
    read = corpus.read(flat(ROWS), where=tuple(where))
    assert read.texts == list(kept)
    assert read.tally.filtered == len(ROWS) - len(kept)


@pytest.mark.parametrize(
    "where",
    ["score", "score >= 1 and ok == true", "lang == open('x')", "score < null", "lang in en", ""],
)
def test_where_is_never_code(corpus, where):
    assert "is not one comparison" in corpus.refusal(corpus.write("a.jsonl", ROWS), where=(where,))


def test_a_comparison_that_fits_no_row_is_refused_before_reading(corpus, flat):
    assert "lang can't be compared with 3" in corpus.refusal(
        flat(ROWS), where=("lang > 3",), on_error="skip"
    )


@pytest.mark.parametrize(
    ("keys", "start"),
    [
        ({"column": "scroe"}, "corpus.column"),
        ({"where": ("scroe > 1",)}, "corpus.where"),
        ({"group_by": "scroe"}, "corpus.group_by"),
    ],
)
def test_an_unknown_column_gets_the_nearest(corpus, flat, keys, start):
    message = corpus.refusal(flat(ROWS), **keys)
    assert message.startswith(start)
    assert message.endswith("has no column scroe. Did you mean score?")


def test_groups_by_a_column(corpus, flat):
    read = corpus.read(flat(ROWS), group_by="year", where=("lang != de",))
    assert read.groups == {"2020": ["a", "c"], "2022": ["d"]}
    assert read.shards[0].groups is None


def test_a_row_without_a_group_is_broken(corpus, flat):
    assert "no ok to name its group" in corpus.failure(flat(ROWS), group_by="ok")
    assert corpus.read(flat(ROWS), group_by="ok", on_error="skip").tally.broken == 1


def test_a_group_for_every_row_is_a_mistake(corpus, flat, monkeypatch):
    monkeypatch.setattr(batches, "MAX_GROUPS", 3)
    assert "corpus.group_by makes over 3 groups" in corpus.failure(flat(ROWS), group_by="text")


def test_the_only_text_column_needs_no_naming(corpus, flat):
    assert corpus.read(flat([{"id": 1, "body": "a"}])).texts == ["a"]
    path = flat([{"lang": "en", "body": "a"}])
    assert "Set corpus.column to one of: lang, body" in corpus.refusal(path)
    assert corpus.read(path, group_by="lang").groups == {"en": ["a"]}


def test_each_of_several_columns_is_a_document(corpus, flat):
    assert corpus.read(flat(ROWS[:2]), column=("text", "lang")).texts == ["a", "en", "b", "de"]


@pytest.mark.parametrize(
    ("row", "column", "texts"),
    [
        ({"translation": {"en": "a", "de": "b"}}, "translation.de", ["b"]),
        ({"a.b": "flat", "a": {"b": "nested"}}, "a.b", ["flat"]),
        ({"messages": CHAT, "n": 1}, None, ["hi", "hello"]),
        ({"messages": CHAT}, "messages.content", ["hi", "hello"]),
        ({"turns": [{"from": "human", "value": "hi"}]}, None, ["hi"]),
        ({"m": [{"content": [{"type": "text", "text": "a"}, {"type": "image"}]}]}, "m", ["a"]),
        ({"text": ["a", "b"]}, None, ["a", "b"]),
    ],
)
def test_nested_columns_and_chat(corpus, nested, row, column, texts):
    assert corpus.read(nested([row]), column=column).texts == texts


@pytest.mark.parametrize(
    ("column", "message"),
    [("n", "n is int, not text"), ("pair", "as pair.en"), ("pair.enn", "Did you mean pair.en?")],
)
def test_a_column_without_text_is_refused_even_when_skipping(corpus, nested, column, message):
    path = nested([{"n": 1, "pair": {"en": "a"}}])
    assert message in corpus.refusal(path, column=column, on_error="skip")
