import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenloom.corpus import files
from tokenloom.corpus.formats import json_records

pytestmark = pytest.mark.fast


def as_lines(rows):
    return "\n".join(rows)


def as_array(rows):
    return "[" + ",\n".join(rows) + "]"


@pytest.fixture(params=[("a.jsonl", as_lines), ("a.json", as_lines), ("a.json", as_array)])
def write(request, corpus):
    """Writes rows that are already JSON, one to a line."""
    name, join = request.param
    return lambda *rows: corpus.write(name, join(rows))


def test_a_date_stays_the_string_that_was_written(corpus, write):
    assert corpus.read(write('{"text": "2024-03-01"}')).texts == ["2024-03-01"]


def test_other_fields_cannot_stop_a_run(corpus, write):
    path = write(
        '{"text": "a", "score": NaN}',
        '{"text": "b", "title": "\\ud83d", "score": "high"}',
        '{"url": -Infinity, "Text": "c\td"}',
    )
    assert corpus.read(path).texts == ["a", "b", "c\td"]


def test_a_later_file_may_have_more_keys(corpus):
    corpus.write("d/0.jsonl", [{"text": "a"}])
    corpus.write("d/1.jsonl", [{"text": "b", "url": "u"}])
    assert corpus.read(str(corpus.folder / "d")).texts == ["a", "b"]


def test_a_later_file_is_not_read_by_another_column(corpus):
    corpus.write("d/0.jsonl", [{"text": "a"}])
    corpus.write("d/1.jsonl", [{"url": "u"}])
    assert "1.jsonl:1: the row has no text" in corpus.failure(str(corpus.folder / "d"))


def test_null_and_empty_texts_are_counted(corpus, write):
    read = corpus.read(write('{"text": null}', '{"text": ""}', '{"text": NaN}', '{"text": "a"}'))
    assert (read.texts, read.tally.empty) == (["a"], 3)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"url": "private"}', "the row has no text"),
        ('{"text": "private \\ud83d"}', "half a surrogate pair"),
        ('{"text": 7}', "text is int, not text"),
        ('{"text": {"en": "private"}}', "text is a mapping"),
    ],
)
def test_a_row_without_usable_text_is_reported_by_file_and_line(corpus, write, row, cause):
    path = write('{"text": "a"}', row, '{"text": "b"}')
    message = corpus.failure(path)
    assert message.startswith(f"{path}:2: ")
    assert cause in message
    read = corpus.read(path, on_error="skip")
    assert (read.texts, read.tally.broken) == (["a", "b"], 1)
    assert read.tally.broken_examples[0].startswith(f"{path}:2: ")
    assert "private" not in f"{message} {read.tally}"


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("line", ['{"text": "cut', "[" * 100_000], ids=["cut", "deep"])
def test_a_broken_line_costs_only_itself(corpus, name, line):
    path = corpus.write(name, f'\ufeff{{"text": "a"}}\r\n\r\n{line}\r\n{{"text": "b"}}\r\n  ')
    assert f"{path}:3: not valid JSON" in corpus.failure(path)
    read = corpus.read(path, on_error="skip")
    assert (read.texts, read.tally.broken) == (["a", "b"], 1)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('["a", "b"]', ["a", "b"]),
        ('{\n "text": "a"\n}\n{\n "text": "b"\n}', ["a", "b"]),
        ('{"data": [{"text": "a"}, {"text": "b"}], "count": 2}', ["a", "b"]),
        (" [ ] ", []),
    ],
)
def test_shapes_of_json(corpus, content, texts):
    assert corpus.texts("a.json", content) == texts


def test_an_array_is_refused_wherever_it_is_cut_off(corpus):
    whole = '[{"text": "a", "n": 12},\n {"text": "é"}]'.encode()
    for size in range(1, len(whole)):
        assert "not valid" in corpus.failure(corpus.write("a.json", whole[:size]))


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=10
)


@given(
    st.lists(st.tuples(st.text(min_size=1), VALUES), min_size=1, max_size=5),
    st.sampled_from([None, 1]),
    st.booleans(),
    st.integers(1, 20),
)
def test_an_array_reads_alike_wherever_blocks_end(corpus, rows, indent, escape, block):
    records = [{"other": other, "text": text} for text, other in rows]
    content = json.dumps(records, indent=indent, ensure_ascii=escape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", block)
        patch.setattr(json_records, "BLOCK_BYTES", block)
        assert corpus.texts("a.json", content) == [text for text, _ in rows]


@given(st.lists(st.none() | st.text(min_size=1), min_size=3, max_size=12), st.integers(5, 60))
def test_byte_ranges_give_each_line_once_with_its_number(corpus, texts, part_bytes):
    lines = ["{" if text is None else json.dumps({"text": text}) for text in ["a", *texts]]
    path = corpus.write("a.jsonl", "\ufeff" + "\r\n".join(lines))
    whole = corpus.read(path, on_error="skip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "PART_BYTES", part_bytes)
        parts = corpus.read(path, on_error="skip")
    assert len(parts.shards) == max(1, whole.tally.stored_bytes // part_bytes)
    assert parts.texts == whole.texts == ["a", *filter(None, texts)]
    if whole.tally.broken <= 5:
        assert parts.tally == whole.tally


def test_a_record_over_the_limit_is_refused(corpus, write, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 1000)
    path = write('{"text": "a"}', json.dumps({"text": "x" * 900_000}), '{"text": "b"}')
    assert f"{path}:2: a record is over the limit" in corpus.failure(path)


def test_skipping_a_line_over_the_limit_keeps_the_next(corpus, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 1000)
    rows = [{"text": "x" * 900_000}, {"text": "b"}]
    assert corpus.texts("a.jsonl", rows, on_error="skip") == ["b"]
