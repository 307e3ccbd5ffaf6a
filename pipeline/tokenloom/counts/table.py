"""The table of (group, pre-token, count), and NumPy's view of its columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_PRETOKEN_BYTES = 4096

SCHEMA = pa.schema(
    [
        ("group", pa.dictionary(pa.int32(), pa.string())),
        ("pretoken", pa.large_binary()),
        ("count", pa.int64()),
    ]
)


def make_table(group: str, words: pa.Array, counts: np.ndarray) -> pa.Table:
    groups = pa.DictionaryArray.from_arrays(np.zeros(len(words), np.int32), [group])
    return pa.table([groups, words, counts], schema=SCHEMA)


def sum_rows(tables: Sequence[pa.Table], *, native: bool = False) -> pa.Table:
    """Add tables up, leaving one row for each group and pre-token."""
    table = pa.concat_tables([SCHEMA.empty_table(), *tables]).unify_dictionaries()
    if not native:
        keys = ["group", "pretoken"]
        summed = table.group_by(keys, use_threads=False).aggregate([("count", "sum")])
        return pa.table([summed["group"], summed["pretoken"], summed["count_sum"]], schema=SCHEMA)
    from tokenloom.scan.repeats import fold_repeats

    groups, words, counts = (column.combine_chunks() for column in table.columns)
    counts = fold_repeats(*buffers_of(words), groups.indices.to_numpy(), counts.to_numpy())
    return pa.table([groups, words, counts], schema=SCHEMA).filter(counts > 0)


def buffers_of(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a large binary or string array end to end, and where each value starts."""
    if not len(words):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, raw_offsets, data = words.buffers()
    offsets = np.frombuffer(raw_offsets, np.int64, len(words) + 1, 8 * words.offset)
    first, last = offsets[0], offsets[-1]
    return np.frombuffer(data or b"", np.uint8)[first:last], offsets - first if first else offsets


def lengths_of(words: pa.Array) -> np.ndarray:
    return np.asarray(pc.binary_length(words))


def replace_rows(
    words: pa.Array, rows: np.ndarray, pieces: Sequence[Sequence[bytes]]
) -> tuple[pa.Array, np.ndarray]:
    """Put each list of pieces in place of its row. Also returns the row that each came from."""
    kept = np.delete(np.arange(len(words)), rows)
    added = pa.array([piece for each in pieces for piece in each], pa.large_binary())
    origins = np.concatenate([kept, np.repeat(rows, [len(each) for each in pieces])])
    return pa.concat_arrays([words.take(kept), added]), origins


def cut_long(words: pa.Array, counts: np.ndarray) -> tuple[pa.Array, np.ndarray, int]:
    """Cut over-long pre-tokens into pieces, and say how many occurrences that was."""
    rows = np.flatnonzero(lengths_of(words) > MAX_PRETOKEN_BYTES)
    if not len(rows):
        return words, counts, 0
    pieces = [list(_short_pieces(word)) for word in words.take(rows).to_pylist()]
    words, origins = replace_rows(words, rows, pieces)
    return words, counts[origins], int(counts[rows].sum())


def _short_pieces(word: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(word):
        limit = start + MAX_PRETOKEN_BYTES
        between_characters = (
            at for at in range(limit, limit - 4, -1) if at >= len(word) or word[at] & 0xC0 != 0x80
        )
        end = next(between_characters, limit)
        yield word[start:end]
        start = end
