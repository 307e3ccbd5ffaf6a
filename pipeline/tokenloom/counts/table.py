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
DOCUMENTS = pa.field("documents", pa.large_list(pa.uint64()))
"""A fourth column, for `model.min_documents`: the highest hashes of a word's documents."""

Occurrences = tuple[pa.Array, np.ndarray, np.ndarray]
"""Each word of each document: its text, the document's row, and how often it occurs there."""

_LOW_BYTES = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def make_table(group: str, words: pa.Array, counts: np.ndarray) -> pa.Table:
    return pa.table([_all_of(group, len(words)), words, counts], schema=SCHEMA)


def _all_of(group: str, rows: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [group])


def schema_of(kept_documents: int) -> pa.Schema:
    return SCHEMA.append(DOCUMENTS) if kept_documents else SCHEMA


def sum_rows(
    tables: Sequence[pa.Table], *, native: bool = False, kept_documents: int = 0
) -> pa.Table:
    """Add tables up, leaving one row for each group and pre-token."""
    schema = schema_of(kept_documents)
    table = pa.concat_tables([schema.empty_table(), *tables]).unify_dictionaries()
    if not native and not kept_documents:
        keys = ["group", "pretoken"]
        summed = table.group_by(keys, use_threads=False).aggregate([("count", "sum")])
        return pa.table([summed["group"], summed["pretoken"], summed["count_sum"]], schema=SCHEMA)
    from tokenloom.counts.native import fold_documents, fold_repeats

    groups, words, counts, *documents = (column.combine_chunks() for column in table.columns)
    counts, firsts = fold_repeats(*buffers_of(words), groups.indices.to_numpy(), counts.to_numpy())
    summed = pa.table([groups, words, counts], schema=SCHEMA).filter(counts > 0)
    if not kept_documents:
        return summed
    sums = (np.cumsum(counts > 0) - 1)[firsts]
    return summed.append_column(
        DOCUMENTS, fold_documents(documents[0], sums, len(summed), kept_documents)
    )


def replace_rows(
    words: pa.Array, rows: np.ndarray, pieces: Sequence[Sequence[bytes]]
) -> tuple[pa.Array, np.ndarray]:
    """Put each list of pieces in place of its row. Also returns the row that each came from."""
    kept = np.delete(np.arange(len(words)), rows)
    added = pa.array([piece for each in pieces for piece in each], pa.large_binary())
    origins = np.concatenate([kept, np.repeat(rows, [len(each) for each in pieces])])
    return pa.concat_arrays([words.take(kept), added]), origins


def cut_long(group: str, table: pa.Table) -> tuple[pa.Table, int]:
    """The rows as those of `group`, with over-long pre-tokens cut, and how often those occur."""
    words, long = table["pretoken"], 0
    if len(rows := np.flatnonzero(lengths_of(words) > MAX_PRETOKEN_BYTES)):
        pieces = [list(_short_pieces(word)) for word in words.take(rows).to_pylist()]
        words, origins = replace_rows(words.combine_chunks(), rows, pieces)
        table, long = table.take(origins), int(table["count"].to_numpy()[rows].sum())
    columns = [_all_of(group, len(words)), words, *table.columns[2:]]
    return pa.table(columns, schema=table.schema), long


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
