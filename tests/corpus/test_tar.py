import gzip
import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.fast


def tar(files):
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return sink.getvalue()


def parquet(text):
    sink = io.BytesIO()
    pq.write_table(pa.table({"body": [text]}), sink)
    return sink.getvalue()


def samples(*numbers):
    files = {}
    for number in numbers:
        files[f"{number}.jpg"] = b"\xff\xd8\0"
        files[f"{number}.json"] = json.dumps({"alt": f"alt {number}", "score": number})
        files[f"{number}.txt"] = f"caption {number}"
    return tar(files)


FOLDERS = {
    "texts": {
        "./a.txt": "\ufeffone\r\n",
        "b/数据.md": "two",
        ".git/c": "x",
        "._a.txt": "\0",
        "d.png": "x",
    },
    "dataset": {
        "README.md": "About",
        "a.jsonl.gz": gzip.compress(b'{"body": "one"}'),
        "b.csv": "body\ntwo",
        "c.parquet": parquet("three"),
        "load.py": "x",
    },
    "source": {"a.c": "int a;" * 50, "a.h": "int b;", "package.json": "{}", "t.jsonl": "{}"},
}


@pytest.mark.parametrize("kind", FOLDERS)
@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tgz"])
def test_a_tar_is_read_as_its_folder_is(corpus, name, kind):
    for path, content in FOLDERS[kind].items():
        corpus.write(f"folder/{path}", content)
    content = tar(FOLDERS[kind])
    path = corpus.write(name, content if name == "a.tar" else gzip.compress(content))
    packed, unpacked = (corpus.read(p, group_by="file") for p in (path, f"{corpus.folder}/folder"))
    assert packed.groups == unpacked.groups
    assert packed.tally.files == unpacked.tally.files > 1


def test_webdataset_shards_are_rows(corpus):
    corpus.write("00.tar", samples(1, 2))
    corpus.write("01.tar", samples(3))
    corpus.write("README.md", "About")
    folder = str(corpus.folder)
    assert corpus.read(folder).texts == ["caption 1", "caption 2", "caption 3"]
    chosen = corpus.read(f"{folder}/*.tar", column="json.alt", where=("json.score > 1",))
    assert chosen.texts == ["alt 2", "alt 3"]


def test_a_tar_beside_text_is_left_out_and_said(corpus):
    corpus.write("a.txt", "one")
    corpus.write("backup.tar", tar({"a.txt": "one"}))
    read = corpus.read(str(corpus.folder))
    assert read.texts == ["one"]
    assert "1 tar file" in read.tally.notes[0]


def test_joined_archives_are_both_read(corpus):
    assert corpus.texts("a.tar", tar({"a.txt": "one"}) + tar({"b.txt": "two"})) == ["one", "two"]


@pytest.mark.parametrize("end", [1024, 1100, 1600, None])
def test_a_damaged_tar_is_never_taken_for_a_short_one(corpus, end):
    whole = tar({"a.txt": "one", "b.txt": "two " * 100})
    path = corpus.write("a.tar", whole[:end] if end else whole[:1030] + b"?" + whole[1031:])
    assert "cut off or damaged" in corpus.failure(path)
    assert corpus.read(path, on_error="skip").texts == ["one"]


def test_text_files_beside_samples_are_noted(corpus):
    path = corpus.write("a.tar", tar({"1.md": "A chapter.", "1.txt": "A note."}))
    [note] = corpus.read(path).tally.notes
    assert "without its .md files" in note
    assert corpus.read(path, format="tar").texts == ["A chapter.", "A note."]
    assert not corpus.read(corpus.write("b.tar", samples(1, 2))).tally.notes
