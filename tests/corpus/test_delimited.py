import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenloom.corpus.formats import delimited

pytestmark = pytest.mark.fast


def test_cells_are_the_strings_that_were_written(corpus):
    cells = ["NA", "null", "007", "1.50", "2024-03-01"]
    content = "id,text\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert corpus.texts("a.csv", content) == cells


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffid,text\r\n1,"a, b"\r\n2,"c\r\nd\ne"\r\n',
        'id,text\r1,"a, b"\r2,"c\r\nd\ne"',
        '\n\nid,text\n\n1,"a, b"\n,\n  \n2,"c\r\nd\ne"\n\n',
        'id, text\n1, "a, b"\n2, "c\r\nd\ne"\n',
        'id;Text\n1;a, b\n2;"c\r\nd\ne"\n',
        'sep=;\nid;text\n1;a, b\n2;"c\r\nd\ne"\n',
        'Survey answers, 2024\n\nid,text\n1,"a, b"\n2,"c\r\nd\ne"\n',
        'Survey answers,\nExported:,2024-03-01\n,\nid, TEXT \n1,"a, b"\n2,"c\r\nd\ne"\n',
        'Survey answers\ntext\na, b\n"c\r\nd\ne"\n',
        'Survey answers\nid|body\n1|a, b\n2|"c\r\nd\ne"\n',
        ',text\n0,"a, b"\n1,"c\r\nd\ne",\n',
    ],
)
def test_the_ways_people_save_a_table_give_the_same_documents(corpus, content):
    assert corpus.texts("表 1.csv", content) == ["a, b", "c\r\nd\ne"]


@given(
    st.lists(st.text(st.sampled_from("ab \t\r\n,;|\"'é\0"), min_size=1), min_size=1, max_size=8),
    st.sampled_from([("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")]),
    st.sampled_from([["text"], ["text", "id"], ["id", "text"]]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_writes_comes_back(corpus, texts, kind, header, quoting):
    name, delimiter = kind
    content = io.StringIO(newline="")
    writer = csv.DictWriter(
        content, header, delimiter=delimiter, quoting=quoting, extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows({"id": 1, "text": text} for text in texts)
    assert corpus.texts(name, content.getvalue()) == texts


def test_a_cell_that_says_text_is_not_the_header(corpus):
    path = corpus.write("a.csv", "id,kind,body\n1,text,hello\n2,text,world\n")
    assert "kind, body" in corpus.refusal(path)
    assert corpus.read(path, column="body").texts == ["hello", "world"]


@pytest.mark.parametrize("quoted", ['"Hello," he said', '"Hello'])
def test_tsv_without_quoting_keeps_its_quotes(corpus, quoted):
    content = f"id\ttext\n1\t{quoted}\n2\tb\n3\tc\n"
    assert corpus.texts("a.tsv", content) == [quoted, "b", "c"]


def test_a_cell_may_be_long(corpus):
    assert corpus.texts("a.csv", f'id,text\n1,"{"ab, " * 200_000}"\n') == ["ab, " * 200_000]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"2,b,c", "the row has 3 cells and the header has 2"),
        (b"2", "the row has 1 cell"),
        (b'2,"b" c', "a quoted cell isn't closed"),
        (b"2,\xe9", "not valid utf-8"),
    ],
)
def test_a_broken_row_is_reported_by_line_or_skipped(corpus, row, cause):
    path = corpus.write("a.csv", b'Title\nid,text\n1,"a\na"\n' + row + b"\n3,d\n")
    assert f"{path}:5: {cause}" in corpus.failure(path)
    read = corpus.read(path, on_error="skip")
    assert (read.texts, read.tally.broken) == (["a\na", "d"], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\n1,a\n2,"cut off', ":3: a quoted cell isn't closed"),
        ("text,text\na,b\n", "several columns are called text"),
        ("The first of many sentences\nAnd this is the second\n", "doesn't look like a header"),
    ],
)
def test_what_would_be_misread_is_refused(corpus, content, message):
    assert message in corpus.failure(corpus.write("a.csv", content))


def test_a_quote_that_never_closes_stops_at_the_limit(corpus, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 1000)
    path = corpus.write("a.csv", 'id,text\n1,a\n2,"b\n' + "3,c\n" * 1000)
    assert ":3: a record is over the limit" in corpus.failure(path)


def test_blank_lines_above_the_header_count_as_lines(corpus):
    path = corpus.write("a.csv", "\n" * 300_000 + "id,text\n1,a\n2\n")
    assert f"{path}:300003: " in corpus.failure(path)


def test_a_lone_column_of_numbers_is_not_taken_for_text(corpus):
    assert "no column called text" in corpus.refusal(corpus.write("a.csv", "id\n1\n2\n"))
