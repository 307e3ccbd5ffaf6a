import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.formats import columnar

pytestmark = pytest.mark.fast


@pytest.fixture
def parquet(corpus):
    def write(columns, name="a.parquet", **options):
        pq.write_table(pa.table(columns), corpus.folder / name, **options)
        return str(corpus.folder / name)

    return write


@pytest.mark.parametrize(
    "kind",
    [
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.dictionary(pa.int8(), pa.string()),
    ],
    ids=str,
)
def test_every_type_of_string_is_text(corpus, parquet, kind):
    read = corpus.read(parquet({"Text": pa.array(["é", None, "", "b"]).cast(kind)}))
    assert (read.texts, read.tally.empty) == (["é", "b"], 2)


def test_arrow_files_and_streams(corpus):
    table = pa.table({"text": ["a", "b"]})
    feather.write_feather(table, corpus.folder / "a.feather")
    with pa.ipc.new_stream(corpus.folder / "b.arrow", table.schema) as writer:
        writer.write_table(table)
    assert corpus.read(str(corpus.folder)).texts == ["a", "b", "a", "b"]


def test_row_groups_become_shards_and_rows_keep_their_numbers(corpus, parquet, monkeypatch):
    monkeypatch.setattr(columnar, "PART_BYTES", 2000)
    texts = [f"{number:050}" for number in range(300)]
    stored = [b"\xff" if number == 250 else text.encode() for number, text in enumerate(texts)]
    path = parquet({"text": pa.array(stored).view(pa.string())}, row_group_size=20)
    read = corpus.read(path, on_error="skip")
    assert len(read.shards) > 3
    assert len({shard.identity for shard in read.shards}) == len(read.shards)
    assert read.texts == texts[:250] + texts[251:]
    assert (read.tally.files, read.tally.broken) == (1, 1)
    assert read.tally.stored_bytes == (corpus.folder / "a.parquet").stat().st_size
    assert f"{path}, row 251: " in corpus.failure(path)


@pytest.mark.parametrize("repeated", [False, True])
def test_a_huge_row_group_is_never_in_memory_whole(corpus, parquet, repeated):
    texts = pa.array(f"{0 if repeated else number:0100000}" for number in range(600))
    path = parquet({"text": texts}, write_batch_size=8)
    del texts
    [shard] = corpus.plan(path)
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in shard.batches(ReadTally())]
    assert len(held) == 15
    assert max(held) < 30_000_000


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrow"])
def test_a_cut_off_file_is_refused_or_skipped(corpus, parquet, name):
    table, path = pa.table({"text": ["some text"] * 50}), corpus.folder / name
    if name == "a.arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    else:
        (pq.write_table if name == "a.parquet" else feather.write_feather)(table, path)
    path.write_bytes(path.read_bytes()[:-40])
    parquet({"text": ["b"]}, "b.parquet")
    assert f"{path}: it is cut off" in corpus.refusal(str(corpus.folder))
    read = corpus.read(str(corpus.folder), on_error="skip")
    assert (read.texts, read.tally.broken) == (["b"], 1)


def test_a_changed_byte_is_caught_where_pages_have_checksums(corpus, parquet):
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    path = parquet({"text": ["some text"]}, **options)
    corpus.write("a.parquet", (corpus.folder / "a.parquet").read_bytes().replace(b"some", b"same"))
    assert "damaged" in corpus.failure(path)


def test_a_later_file_without_the_column_is_named(corpus, parquet):
    parquet({"text": ["a"]})
    path = parquet({"texts": ["b"]}, "b.parquet")
    assert f"{path}: there is no column text" in corpus.refusal(str(corpus.folder))


def test_a_float32_meets_the_number_it_was_written_as(corpus, parquet):
    path = parquet({"text": ["a", "b"], "score": pa.array([0.9, 0.8], pa.float32())})
    assert corpus.read(path, where=("score >= 0.9",)).texts == ["a"]


def test_messages_stored_as_json_give_their_content(corpus):
    stored = pa.array(['{"role": "user", "content": "hi"}'], pa.json_())
    table = pa.table({"messages": pa.ListArray.from_arrays([0, 1], stored)})
    assert corpus.read(data=table).texts == ["hi"]


def test_dates_can_be_compared_and_cannot_stop_a_run(corpus, parquet):
    days = pa.array([0, 20_000], pa.date32())
    path = parquet({"text": ["a", "b"], "day": days, "odd": pa.array([2**30] * 2, pa.date32())})
    assert corpus.read(path, where=("day >= 2024-01-01",)).texts == ["b"]
