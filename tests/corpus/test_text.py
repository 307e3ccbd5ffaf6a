"""Text files, encodings and compression."""

import bz2
import gzip
import lzma
from functools import partial

import pyarrow as pa
import pytest

pytestmark = pytest.mark.fast

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
    "lz4": partial(pa.compress, codec="lz4", asbytes=True),
}


@pytest.mark.parametrize("text", ["if x:\r\n\ty\n", "one\n\ntwo\n\n" * 3, "a\rb\u2028c\ufeff", " "])
def test_a_file_is_one_document_exactly_as_written(corpus, text):
    assert corpus.texts("a.txt", text) == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "gb18030"])
def test_a_leading_byte_order_mark_is_dropped(corpus, encoding):
    content = "\ufeffné 中\r\n".encode(encoding.removesuffix("-sig"))
    assert corpus.texts("a.txt", content, encoding=encoding) == ["né 中\r\n"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "café"),
        ("a.jsonl", '{"text": "café"}\r\n'),
        ("a.json", '[{"text": "café"}]'),
        ("a.csv", "id,text\r\n1,café\r\n"),
    ],
)
def test_another_encoding_is_read_when_named_and_never_guessed(corpus, name, content, encoding):
    path = corpus.write(name, content.encode(encoding))
    assert corpus.read(path, encoding=encoding).texts == ["café"]
    assert "corpus.encoding" in corpus.failure(path)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv"])
def test_utf16_without_a_mark_is_not_read_as_utf8(corpus, name):
    content = {"a.json": '[{"text": "a"}]', "a.csv": "text\na\n"}.get(name, '{"text": "a"}\n')
    assert "corpus.encoding" in corpus.failure(corpus.write(name, content.encode("utf-16-le")))


@pytest.mark.parametrize("encoding", ["utf-8", "shift_jis"])
def test_wrong_bytes_are_reported_by_line_or_skipped(corpus, encoding):
    path = corpus.write("d/bad.txt", b"one\ntwo\nthr\xffee\n")
    corpus.write("d/good.txt", "fine")
    assert f"{path}:3: not valid {encoding}" in corpus.failure(path, encoding=encoding)
    read = corpus.read(str(corpus.folder / "d"), on_error="skip", encoding=encoding)
    assert (read.texts, read.tally.broken, read.tally.empty) == (["fine"], 1, 0)


def test_a_bad_byte_costs_a_long_file_only_one_piece(corpus):
    content = b"word\n" * 300_000 + b"\xff" + b"word\n" * 300_000
    read = corpus.read(corpus.write("a.txt", content), on_error="skip")
    assert len(content) - len("".join(read.texts)) <= 1_000_000
    assert read.tally.broken_examples == [f"{corpus.folder}/a.txt:300001: not valid utf-8"]


@pytest.mark.parametrize("encoding", ["utf-9", "base64", "auto"])
def test_an_unknown_encoding_is_refused(corpus, encoding):
    assert "corpus.encoding" in corpus.refusal(corpus.write("a.txt", "a"), encoding=encoding)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_to_their_last_member(corpus, suffix):
    content = b"".join(map(COMPRESSORS[suffix], [b'{"text": "a"}\n', b'{"text": "b"}\n']))
    assert corpus.texts(f"a.jsonl.{suffix}", content) == ["a", "b"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_an_archive_is_refused_wherever_it_is_cut_off(corpus, suffix):
    whole = COMPRESSORS[suffix](b"some words\n" * 20)
    for size in range(1, len(whole)):
        assert "cut off" in corpus.failure(corpus.write(f"a.txt.{suffix}", whole[:size]))


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_skipping_keeps_what_precedes_the_cut(corpus, suffix):
    rows = "".join(f'{{"text": "{number}"}}\n' for number in range(60_000)).encode()
    whole = COMPRESSORS[suffix](rows)
    read = corpus.read(corpus.write(f"a.jsonl.{suffix}", whole[:-100]), on_error="skip")
    assert read.texts == [str(number) for number in range(len(read.texts))] != []
    assert read.tally.broken == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("blob", b"\x7fELF\0\0", "binary"),
        ("a.pdf", b"%PDF-1.4", ".pdf files aren't read"),
        ("a.7z", b"x", "Unpack it"),
        ("a.txt.gz", b"plain text", "gzip archive"),
        ("a.txt", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("a.txt", b"", "is empty"),
    ],
)
def test_what_is_not_text_is_refused(corpus, name, content, message):
    assert message in corpus.failure(corpus.write(name, content))
