"""Read a folder of shards by each format's own layout, with none of tokenloom's code."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from support.runs import manifest


def _cut(ids, ends):
    assert ends[-1] == len(ids)
    return [part.tolist() for part in np.split(ids, np.array(ends[:-1], int))]


def _megatron(stem, dtype):
    index = stem.with_suffix(".idx").read_bytes()
    magic, version, code, rows, documents = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, documents, len(index)) == (b"MMIDIDX\0\0", 1, rows + 1, 42 + 20 * rows)
    data, dtype = stem.with_suffix(".bin").read_bytes(), {8: "<u2", 4: "<i4"}[code]
    lengths = np.frombuffer(index, "<i4", rows, 34)
    pointers = np.frombuffer(index, "<i8", rows, 34 + 4 * rows)
    return [
        np.frombuffer(data, dtype, *each).tolist() for each in zip(lengths, pointers, strict=True)
    ]


def _llmc(stem, dtype):
    magic, version, count = np.fromfile(stem.with_suffix(".bin"), "<i4", 3)
    dtype = {(20240520, 1): "<u2", (20240801, 7): "<u4"}[magic, version]
    return _cut(np.fromfile(stem.with_suffix(".bin"), dtype, offset=1024), [count])


def _datatrove(stem, dtype):
    name, count, _ = stem.with_suffix(".ds.metadata").read_text().splitlines()
    ends = np.fromfile(stem.with_suffix(".ds.index"), "<u8")
    assert int(count) == ends[-1]
    return _cut(np.fromfile(stem.with_suffix(".ds"), f"<u{name.rpartition('|')[2]}"), ends)


def _npy(stem, dtype):
    ids = np.memmap(stem.with_suffix(".npy"), dtype, "r")
    with gzip.open(stem.with_suffix(".csv.gz"), "rt") as lines:
        return [ids[slice(*map(int, line.split(",")))].tolist() for line in lines]


READERS = {
    "parquet": lambda stem, _: pq.read_table(f"{stem}.parquet")["input_ids"].to_pylist(),
    "megatron": _megatron,
    "nanogpt": lambda stem, _: [np.fromfile(f"{stem}.bin", "<u2").tolist()],
    "llmc": _llmc,
    "datatrove": _datatrove,
    "npy": _npy,
}


def shard_rows(folder, split="train"):
    """The rows of each shard, in the order of the files' names."""
    stated = manifest(folder)
    stems = sorted({file.name.partition(".")[0] for file in Path(folder).glob(f"{split}*")})
    return [READERS[stated["shard_format"]](Path(folder, stem), stated["dtype"]) for stem in stems]


def rows_in(folder, split="train"):
    return [row for shard in shard_rows(folder, split) for row in shard]


def flat(rows):
    return [token for row in rows for token in row]


def shard_bytes(folder):
    """Every file but those that name the run's threads and times, and what the manifest adds up."""
    files = {p.name: p.read_bytes() for p in Path(folder).rglob("*.*")}
    del files["config.yaml"], files["manifest.json"]
    return files, [manifest(folder)[key] for key in ("shards", "groups", "read")]
