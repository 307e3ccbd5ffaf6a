"""The text that is read is the text that the user meant, or the run says that it may not be."""

import csv
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenloom.config.schema import CorpusConfig, SourceConfig
from tokenloom.corpus.drop import without_matches
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.formats import record_size
from tokenloom.corpus.plan import plan_shards
from tokenloom.errors import UserError

pytestmark = pytest.mark.fast

FREQUENCIES = "harbour\t900\nlantern\t500\nzebra\t1\n"


@pytest.mark.parametrize("prompt", ["Name a fruit.", "Name a fruit. " * 100])
def test_a_preference_file_is_not_read_for_its_prompts_alone(corpus, prompt):
    row = {
        "conversations": [{"from": "human", "value": prompt}],
        "chosen": {"from": "gpt", "value": "A quince."},
        "rejected": {"from": "gpt", "value": "A walrus."},
    }
    path = corpus.write("a.jsonl", [row])
    assert "corpus.column to one of: conversations, chosen, rejected" in corpus.refusal(path)
    read = corpus.read(path, column=tuple(row))
    assert read.texts == [prompt, "A quince.", "A walrus."]
    assert read.tally.columns == {"all": {"conversations": len(prompt), "chosen": 9, "rejected": 9}}


@pytest.mark.parametrize(
    ("row", "offered"),
    [
        ({"id": "a1", "translation": {"en": "a cat", "de": "ein Tier"}}, None),
        ({"title": "A tale", "parts": [{"a": "one two"}, {"b": "one two"}]}, "parts.a, parts.b"),
        ({"prompt": "a long prompt " * 50, "chosen": "yes", "rejected": "no"}, "chosen"),
    ],
)
def test_no_column_is_guessed_beside_other_text(corpus, row, offered):
    message = corpus.refusal(corpus.write("a.jsonl", [row]))
    assert (offered or "translation.en, translation.de") in message


def test_the_column_with_most_of_the_text_is_guessed_and_the_rest_named(corpus):
    body = "a long story " * 20
    row = {"url": "https://a.example/1", "title": "A tale", "page": {"body": body}}
    read = corpus.read(corpus.write("a.jsonl", [row]))
    assert read.texts == [body]
    assert re.search("Only the column page.body .* is in title", read.tally.notes[0])


@pytest.mark.parametrize("first", [1, 150])
def test_a_row_needs_only_one_of_the_listed_columns(corpus, first):
    plain = {"messages": [{"role": "user", "content": "hi"}]}
    thought = {"messages": [{"role": "assistant", "content": "ho", "reasoning_content": "hm"}]}
    path = corpus.write("a.jsonl", [plain] * first + [thought, plain])
    columns = ("messages", "messages.reasoning_content")
    assert corpus.read(path, column=columns).texts == ["hi"] * first + ["ho", "hm", "hi"]
    path = corpus.write("a.jsonl", [thought, {"other": "x"}])
    assert ":2: the row has no messages or" in corpus.failure(path, column=columns)


def test_a_parquet_file_needs_only_one_of_the_listed_columns(corpus):
    pq.write_table(pa.table({"a": ["1"], "b": ["2"]}), corpus.folder / "1.parquet")
    pq.write_table(pa.table({"b": ["3"]}), corpus.folder / "2.parquet")
    assert corpus.read(str(corpus.folder), column=("a", "b")).texts == ["1", "2", "3"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("rows", [1, 2, 20_000])
def test_each_value_of_json_keyed_by_id_is_a_row(corpus, rows, indent):
    content = json.dumps({f"d{n}": {"text": f"t {n}"} for n in range(rows)}, indent=indent)
    assert corpus.texts("a.json", content) == [f"t {n}" for n in range(rows)]


def test_an_object_with_the_named_column_is_one_row(corpus):
    content = json.dumps({"en": {"text": "one"}, "de": {"text": "eins"}})
    assert corpus.texts("a.json", content, column="de.text") == ["eins"]
    assert corpus.texts("a.json", content) == ["one", "eins"]
    assert corpus.texts("a.json", '{"q1": "one", "q2": "two"}') == ["one", "two"]
    cut = corpus.write("a.json", '{"d0": {"text": "a"}, "d1": {"text": "b"}')
    assert "ends inside an object" in corpus.failure(cut)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.tsv", "id\ttext", "{n}\t{text}"),
        ("a.tsv", "source\ttext", "some words\t{text}"),
        ("a.csv", "text,id", "{text},doc-{n}"),
        ("a.csv", "label,text", "spam,{text}"),
    ],
)
def test_stray_quotes_never_swallow_rows(corpus, name, header, row):
    texts = [f"sentence number {n} of many" for n in range(20_000)]
    texts[14_999], texts[15_004] = '"opens here', 'closes here"'
    rows = (row.format(n=n, text=text) for n, text in enumerate(texts))
    path = corpus.write(name, "\n".join([header, *rows]))
    message = corpus.failure(path, on_error="skip")
    assert f"{path}:15001: " in message
    assert "corpus.quoting" in message
    assert corpus.read(path, quoting=False).texts == texts
    assert len(corpus.read(path, quoting=True).texts) == 19_995


def test_skipping_a_quote_that_never_closes_costs_one_row(corpus):
    read = corpus.read(corpus.write("a.csv", 'id,text\n1,a\n2,"b\n3,c\n4,d\n'), on_error="skip")
    assert (read.texts, read.tally.broken) == (["a", "c", "d"], 1)


def test_reading_leaves_the_limit_of_the_csv_module_alone(corpus):
    before = csv.field_size_limit(131_072)
    assert corpus.texts("a.csv", "text\n" + "a" * 200_000) == ["a" * 200_000]
    assert csv.field_size_limit(before) == 131_072


@pytest.mark.parametrize(
    "content", [FREQUENCIES, "text\t9\nand\t5\n", "1\tgood\n2\tbad\n", "pos\ta\npos\tb\npos\tc\n"]
)
def test_a_row_of_data_is_not_taken_for_a_header(corpus, content):
    assert "corpus.header=false" in corpus.refusal(corpus.write("a.tsv", content), on_error="skip")


@pytest.mark.parametrize(
    ("content", "word", "count"),
    [("a\t2\nb\t0\nc\t1\n", "0", "1"), ("a,2\nc,1.0\n", "0", "1"), ("   2 a\n   1 c\n", "1", "0")],
)
def test_each_row_counts_as_often_as_its_count_says(corpus, content, word, count):
    path = corpus.write("a.tsv", content)
    [shard] = corpus.plan(path, header=False, column=word, count_column=count)
    [batch] = shard.batches(ReadTally())
    assert batch.texts.to_pylist() == ["a", "a", "c"]


def test_counts_are_offered_and_checked(corpus):
    assert "corpus.count_column" in corpus.refusal(corpus.write("a.tsv", FREQUENCIES))
    read = corpus.read(corpus.write("a.tsv", "word\tcount\n" + FREQUENCIES))
    assert "corpus.count_column=count" in read.tally.notes[0]
    for count in ("-1", "1.5", "1.000", "", "9" * 30):
        path = corpus.write("a.tsv", f"word\tcount\na\t1\nb\t{count}\n")
        failure = corpus.failure(path, count_column="count")
        assert ":3: the count in column 'count' is not a whole" in failure


def test_max_bytes_names_what_it_leaves_out_and_spread_reads_it(corpus):
    for name, rows in (("de", 100), ("en", 1), ("ru", 100)):
        corpus.write(f"{name}.jsonl", [{"text": name * 5}] * rows)
    keys = {"path": str(corpus.folder), "max_bytes": 210, "group_by": "file"}
    assert corpus.read(**keys).tally.unread_examples == ["en.jsonl", "ru.jsonl"]
    read = corpus.read(**keys, sample="spread")
    assert {name: len(texts) for name, texts in read.groups.items()} == {
        "de": 10,
        "en": 1,
        "ru": 10,
    }
    assert not read.tally.unread_files


def test_spread_draws_evenly_from_more_files_than_fit(corpus):
    for number in range(300):
        corpus.write(f"{number:03}.txt", f"{number:010}")
    read = corpus.read(str(corpus.folder), max_bytes=300, sample="spread")
    assert (len(read.texts), read.tally.unread_files) == (30, 270)
    assert [sum(int(text) // 100 == third for text in read.texts) > 7 for third in range(3)] == [
        True
    ] * 3


@pytest.mark.parametrize("name", ["pt\xa0BR", "می\u200cروم"])
def test_a_group_may_have_an_unseen_character_in_its_name(corpus, name):
    path = corpus.write("a.jsonl", [{"text": "a", "lang": name}, {"text": "a", "lang": "a\nb"}])
    assert "'a\\nb' has a control character" in corpus.failure(path, group_by="lang")
    assert corpus.read(path, group_by="lang", on_error="skip").groups == {name: ["a"]}


def test_keys_that_do_nothing_are_named(corpus):
    path = corpus.write("a.txt", "a")
    notes = corpus.read(path, header=False, quoting=False, sample="spread").tally.notes
    assert [note.split()[0] for note in notes] == [
        "corpus.header",
        "corpus.quoting",
        "corpus.sample",
    ]
    sources = {"a": SourceConfig(path, column="body")}
    assert (
        "corpus.column does nothing" in corpus.read(column="body", sources=sources).tally.notes[0]
    )
    sources["b"] = SourceConfig(corpus.write("b.jsonl", [{"body": "b"}]), column="body")
    assert not corpus.read(column="body", sources=sources).tally.notes


@given(
    st.lists(st.text("abcAB\n", max_size=8), min_size=1, max_size=4),
    st.lists(
        st.sampled_from(["ab", "(?i)a", "^c", "b$", "c|BB", r"\Qa\E", "x", "y*"]), max_size=50
    ),
)
def test_many_patterns_cut_what_each_in_turn_would(texts, patterns):
    expected = array = pa.array(texts, pa.large_string())
    for pattern in patterns:
        expected = without_matches(expected, (pattern,))
    assert without_matches(array, tuple(patterns)) == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_record_of_too_many_values_is_refused_unparsed(corpus, monkeypatch, name):
    monkeypatch.setattr(record_size, "MAX_VALUES", 100_000)
    text = '{},\\"' * 600_000
    assert len(corpus.texts(name, f'{{"text": "{text}"}}')) == 3
    path = corpus.write(name, '{"text": "a",\t"b": [' + "{}," * 2_000_000 + "{}]}")
    assert "over the limit of 100,000 values" in corpus.failure(path)


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", '{"text": "%s"}'), ("a.json", '["%s"]'), ("a.csv", "text\n%s")]
)
def test_a_record_that_would_break_the_bound_on_memory_is_never_skipped(corpus, name, form):
    path = corpus.write(name, form % ("a " * 6_000_000))
    with pytest.raises(UserError, match="too large to parse within memory=400MB"):
        plan_shards(CorpusConfig(path, on_error="skip"), splits_cleanly=max, memory=400_000_000)


@pytest.mark.parametrize("large", ["<!DOCTYPE html><p>" + "a b " * 900, "iVBORw0KGgo+/" * 300])
def test_a_page_or_an_image_is_not_guessed_beside_its_text(corpus, large):
    path = corpus.write("a.jsonl", [{"raw": large, "page": {"said": "A short tale."}}])
    assert "one of: raw, page.said" in corpus.refusal(path)
    assert corpus.read(corpus.write("b.jsonl", [{"raw": large}])).texts == [large]


def test_a_guess_that_later_rows_may_belie_is_noted(corpus):
    rows = [{"title": "A title", "body": "" if n < 110 else "A long tale."} for n in range(120)]
    [note] = corpus.read(corpus.write("a.jsonl", rows)).tally.notes
    assert "no text in body" in note
    first = corpus.write("b.jsonl", [{"content": "A tale."}])
    row = {"content": "text/html", "text": "A tale."}
    pq.write_table(pa.Table.from_pylist([row]), corpus.folder / "c.parquet")
    for later in (corpus.write("c.jsonl", [row]), str(corpus.folder / "c.parquet")):
        [note] = corpus.read((first, later)).tally.notes
        assert "column called text" in note


def test_a_source_that_loses_a_drop_pattern_is_noted(corpus):
    path = corpus.write("a.txt", "one two")
    sources = {"x": SourceConfig(path, drop=("one",)), "y": SourceConfig(path, drop=("two", "o"))}
    [note] = corpus.read(sources=sources, drop=("two",)).tally.notes
    assert "corpus.sources.x.drop replaces corpus.drop" in note
