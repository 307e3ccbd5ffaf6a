"""The table of (group, pre-token, count): make one, add several up, and hash its words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import buffers_of, character_boundary, lengths_of

MAX_PRETOKEN_BYTES = 4096

SCHEMA = pa.schema(
    [
        ("group", pa.dictionary(pa.int32(), pa.string())),
        ("pretoken", pa.large_binary()),
        ("count", pa.int64()),
    ]
)

_LOW_BYTES = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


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
    from tokenloom.counts.native import fold_repeats

    groups, words, counts = (column.combine_chunks() for column in table.columns)
    counts = fold_repeats(*buffers_of(words), groups.indices.to_numpy(), counts.to_numpy())
    return pa.table([groups, words, counts], schema=SCHEMA).filter(counts > 0)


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


def word_hashes(words: pa.Array, seed: int) -> np.ndarray:
    """Hash many words at once. Mixes and thinning rest on this hash, so it can never change.

    It starts from the seed and the length, and mixes in eight bytes at a time, little-endian.
    """
    data, offsets = buffers_of(words)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    eight_at = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    starts, left = offsets[:-1], np.diff(offsets)
    hashes = splitmix(left.astype(np.uint64) + np.uint64(seed << 32))
    rows = np.arange(len(words))
    while len(rows):
        hashes[rows] = splitmix(hashes[rows] ^ (eight_at[starts] & _LOW_BYTES[np.minimum(left, 8)]))
        longer = np.flatnonzero(left > 8)
        rows, starts, left = rows[longer], starts[longer] + 8, left[longer] - 8
    return hashes


def _short_pieces(word: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(word):
        end = character_boundary(word, start + MAX_PRETOKEN_BYTES)
        yield word[start:end]
        start = end


def splitmix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
