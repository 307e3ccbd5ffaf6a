import gzip
import io
import random
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hub import LoopbackHub
from tokenloom.corpus.faults import ReadTally
from tokenloom.errors import TransientError


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with LoopbackHub() as server:
        yield server


def test_reads_files_from_a_web_server(corpus, web):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": ["c"]}), parquet)
    urls = (
        web.add_file("a.jsonl.gz", gzip.compress(b'{"text": "a"}')),
        web.add_file("b.txt", b"b\r\n"),
        web.add_file("c.parquet", parquet.getvalue()),
    )
    read = corpus.read(urls)
    assert sorted(read.texts) == ["a", "b\r\n", "c"]
    assert all(shard.remote and shard.identity for shard in read.shards)


@pytest.mark.parametrize(
    ("name", "kind"), [("page", "text/html"), ("page", None), ("a.jsonl", "text/html; charset=x")]
)
def test_a_web_page_is_read_only_when_asked_for(corpus, web, name, kind):
    page = "<!DOCTYPE html><p>Sign in</p>"
    url = web.add_file(name, page.encode(), kind and {"Content-Type": kind})
    assert "corpus.format=text" in corpus.refusal(url)
    assert corpus.read(url, format="text").texts == [page]


def test_records_that_a_server_calls_html_are_read(corpus, web):
    url = web.add_file("a.jsonl", b'{"text": "a"}', {"Content-Type": "text/html"})
    assert corpus.read(url).texts == ["a"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_a_server_that_compresses_its_answers(corpus, web, name):
    texts, parquet = [f"text {number}" for number in range(500)], io.BytesIO()
    pq.write_table(pa.table({"text": texts}), parquet)
    lines = "".join(f'{{"text": "{text}"}}\n' for text in texts).encode()
    content = parquet.getvalue() if name == "a.parquet" else lines
    assert corpus.read(web.add_file(name, content, {"Content-Encoding": "gzip"})).texts == texts


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_rate_limit_is_waited_out_aloud(corpus, web, monkeypatch, caplog, name):
    waits, parquet = [], io.BytesIO()
    monkeypatch.setattr("time.sleep", waits.append)
    pq.write_table(pa.table({"text": ["a"]}), parquet)
    url = web.add_file(name, parquet.getvalue() if name == "a.parquet" else b'{"text": "a"}')
    web.rate_limited = {1, 2, 3, 4, 6, 8}
    assert corpus.read(url).texts == ["a"]
    assert len(waits) >= 3 and set(waits) == {41.5}
    assert "Waiting 41 s for the rate limit" in caplog.text


@pytest.mark.parametrize("rows_a_group", [10, 2000])
def test_remote_parquet_comes_whole_in_few_requests(corpus, web, rows_a_group):
    draw, sink = random.Random(0), io.BytesIO()
    table = {name: [draw.randbytes(1000).hex() for _ in range(2000)] for name in ("a", "x", "b")}
    pq.write_table(pa.table(table), sink, row_group_size=rows_a_group)
    read = corpus.read(web.add_file("a.parquet", sink.getvalue()), column=("a", "b"))
    assert read.texts == [text for row in zip(table["a"], table["b"], strict=True) for text in row]
    assert len(web.requests) < 20


def test_s3_with_an_endpoint_of_its_own(corpus, web, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{web.url}/wrong")
    monkeypatch.setenv("FSSPEC_S3", '{"anon": true}')
    monkeypatch.setenv("FSSPEC_S3_ENDPOINT_URL", web.url)
    monkeypatch.setitem(fsspec.config.conf, "s3", {})
    fsspec.config.set_conf_env(fsspec.config.conf)  # as importing fsspec does
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": ["b"]}), parquet)
    web.add_file("a.jsonl", b'{"text": "a"}')
    web.add_file("b.parquet", parquet.getvalue())
    assert corpus.read(("s3://files/a.jsonl", "s3://files/b.parquet")).texts == ["a", "b"]


def test_identity_follows_the_etag(corpus, web):
    [before] = corpus.plan(web.add_file("a.txt", b"one"))
    [after] = corpus.plan(web.add_file("a.txt", b"two"))
    assert before.identity != after.identity


def test_credentials_stay_out_of_names_and_messages(corpus, web):
    url = web.add_file("a.jsonl", b'{"text": "a"}\n{').replace("://", "://me:secret@")
    read = corpus.read(f"{url}?signature=secret", on_error="skip")
    assert read.texts == ["a"]
    assert read.shards[0].name == f"{web.url}/files/a.jsonl"
    missing = corpus.refusal(f"{url}x?signature=secret")
    assert "404" in missing
    assert "secret" not in f"{read.shards} {read.tally} {missing}"


@pytest.mark.parametrize("how", ["drop", 500, 429])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.txt.zst", "a.parquet"])
def test_a_fault_of_the_network_is_not_taken_for_a_broken_file(corpus, web, name, how):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": ["some text"]}), parquet)
    content = {
        "a.txt": b"some text",
        "a.txt.gz": gzip.compress(b"some text"),
        "a.txt.zst": pa.compress(b"some text", "zstd", asbytes=True),
        "a.parquet": parquet.getvalue(),
    }[name]
    [shard] = corpus.plan(web.add_file(name, content), on_error="skip")
    web.fail(name, how)
    with pytest.raises(TransientError, match=name):
        list(shard.batches(ReadTally()))
    web.faults.clear()
    assert [batch.texts.to_pylist() for batch in shard.batches(ReadTally())] == [["some text"]]


def test_a_server_that_has_gone_is_a_passing_fault(corpus, web):
    with LoopbackHub() as gone:
        url = gone.add_file("a.txt", b"a")
    with pytest.raises(TransientError, match="connection failed"):
        corpus.plan(url)


def test_a_server_that_falls_silent_is_a_passing_fault(corpus, web, monkeypatch):
    [shard] = corpus.plan(web.add_file("a.txt", b"a"))
    monkeypatch.setattr("tokenloom.corpus.files._SILENCE_SECONDS", 0.1)
    del shard.parts[0].file.storage.opened
    gate = web.block("a.txt")
    with pytest.raises(TransientError):
        list(shard.batches(ReadTally()))
    assert gate.reached.wait(10)


def test_folders_and_globs_by_url(corpus):
    for name in ("d/a.txt", "d/sub/b.txt", "d/.git/c.txt"):
        corpus.write(name, name)
    read = corpus.read(f"file://{corpus.folder}/d")
    assert read.texts == ["d/a.txt", "d/sub/b.txt"]
    assert not read.shards[0].remote
    assert corpus.read(f"file://{corpus.folder}/d/*.txt").texts == ["d/a.txt"]
    assert "matches no file" in corpus.refusal(f"file://{corpus.folder}/d/*.csv")


def test_a_zip_file_is_a_folder(corpus):
    path = corpus.folder / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x/a.jsonl", '{"text": "a"}')
        archive.writestr("x/b.jsonl", '{"text": "b"}')
        archive.writestr("__MACOSX/x/a.jsonl", "\0")
    assert corpus.read(str(path)).texts == ["a", "b"]
    assert corpus.read(f"zip://x/b.*::{path}").texts == ["b"]
    path.write_bytes(path.read_bytes()[:-30])
    assert "a.zip" in corpus.refusal(str(path))


def test_an_unknown_protocol_is_named(corpus):
    assert "nonesuch" in corpus.refusal("nonesuch://bucket/a.txt")
