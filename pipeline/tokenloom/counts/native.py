"""Counting in compiled code: a counter of pre-tokens, and the sum of a table's repeated rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tokenloom.corpus.batches import buffers_of
from tokenloom.counts import word_table
from tokenloom.counts.table import Occurrences
from tokenloom.runtime.kernels import inline, kernel, prefetch
from tokenloom.scan.automata import STARTS_PIECE
from tokenloom.scan.scanner import Scanner
from tokenloom.scan.text import (
    DOCUMENT_END,
    MAX_CHARACTER_BYTES,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    pointer,
)
from tokenloom.tokenizer.pipeline import TextPipeline
from tokenloom.tokenizer.spec import AddedToken

_LOOK_AHEAD = 16


class NativeCounter:
    """Counts the pre-tokens that a `Scanner` finds, as raw UTF-8. It is for one thread."""

    def __init__(self, pipeline: TextPipeline, cut: Sequence[str]) -> None:
        added = [AddedToken.of(text, special=True).with_id(0) for text in cut]
        self._scanner = Scanner(pipeline.normalizers, pipeline.counting_splits, added)
        self._table = word_table.WordTable()

    @property
    def nbytes(self) -> int:
        """The memory held between calls.

        A table that grows doubles, so the peak of `add` is at most 1.5 times `nbytes` after it:
        3 times that before, unless the batch is large beside the table. The peak of `drain` is at
        most twice `nbytes`, its result included. While it runs, `add` also needs 3 to 13 times
        1 MB or the longest document, which NFKC can lengthen elevenfold.
        """
        return self._table.nbytes

    def add(self, texts: pa.LargeStringArray) -> None:
        """Count documents of valid UTF-8, none of them null, nearly all without the GIL."""
        if texts.type != pa.large_string() or texts.null_count:
            raise ValueError(f"Expected large_string without nulls, got {texts.type}")
        for text, marks in self._scanner.scan(*buffers_of(texts)):
            self._table.add(text.data, marks)

    def drain(self) -> tuple[pa.LargeBinaryArray, Integers]:
        """The distinct words, in no useful order, and their counts. The counter is empty again."""
        counted = self._table.export(without=self._scanner.dropped)
        self._table = word_table.WordTable()
        return counted

    def occurrences(self, texts: pa.LargeStringArray) -> Iterator[Occurrences]:
        """Count each document by itself, which takes some 15 MB. The counter stays as it is."""
        dropped, first = pa.array(self._scanner.dropped, pa.large_binary()), 0
        for text, marks in self._scanner.scan(*buffers_of(texts)):
            size = len(text.data) - PADDING
            offsets = np.append(np.flatnonzero(marks[:size] >= STARTS_PIECE), size)
            ends = text.data[offsets[:-1]] == SEPARATOR
            ends[ends] = text.events == DOCUMENT_END
            owners = np.cumsum(ends, dtype=np.int32)
            counts, _ = fold_repeats(text.data[:size], offsets, owners, np.ones(len(ends), int))
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text.data)]
            rows = np.flatnonzero(counts)
            words = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers).take(rows)
            short = np.flatnonzero(np.diff(offsets)[rows] <= MAX_CHARACTER_BYTES)
            wanted = np.ones(len(rows), bool)
            wanted[short[np.asarray(pc.is_in(words.take(short), dropped))]] = False
            yield words.filter(wanted), first + owners[rows[wanted]], counts[rows[wanted]]
            first += int(owners[-1])


def fold_repeats(
    data: Bytes, offsets: Integers, groups: NDArray[np.int32], counts: Integers
) -> tuple[Integers, Integers]:
    """Add up the rows that share a group and a word, several times as fast as Arrow.

    In the counts that are returned, the first such row has the sum and the others have 0. They
    come with the first such row of each row.
    """
    rows = len(counts)
    bits = (2 * rows).bit_length()
    # Fresh copies have one type, whatever Arrow's buffers allow, so one build serves them all.
    text, folded = np.concatenate([data, np.zeros(PADDING, np.uint8)]), counts.copy()
    homes, slots = np.zeros(rows + _LOOK_AHEAD, np.int64), np.full(1 << bits, -1, np.int32)
    _fold(text, offsets.copy(), groups.copy(), folded, homes, slots, max(bits, 1))
    return folded, homes[:rows]


@kernel
def _fold(
    text: Bytes,
    offsets: Integers,
    groups: NDArray[np.int32],
    counts: Integers,
    homes: Integers,
    slots: NDArray[np.int32],
    bits: int,
) -> None:
    data = pointer(text)
    for row in range(len(counts)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        low, high = word_table.short_key(data, start, size)
        if size > word_table.SHORT_BYTES:
            low = word_table.long_hash(data, start, size)
        homes[row] = word_table.home(low, high + groups[row], bits) // word_table.SLOT_FIELDS

    for row in range(len(counts)):
        prefetch(slots, homes[row + _LOOK_AHEAD])
        slot = homes[row]
        while slots[slot] >= 0:
            first = slots[slot]
            alike = homes[first] == homes[row] and groups[first] == groups[row]
            if alike and _same_word(data, offsets, first, row):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = row
        else:
            counts[slots[slot]] += counts[row]
            counts[row], homes[row] = 0, slots[slot]

    for row in range(len(counts)):
        homes[row] = row if counts[row] else homes[row]


def fold_documents(lists: pa.Array, sums: Integers, rows: int, kept: int) -> pa.Array:
    """For each of `rows` rows, the `kept` highest hashes in the lists that `sums` gives to it."""
    offsets = lists.offsets.to_numpy().copy()
    room = np.minimum(np.bincount(sums, np.diff(offsets), rows), kept).astype(np.int64)
    ends = np.append(0, np.cumsum(room))
    highest = np.zeros(ends[-1], np.uint64)
    _keep_highest(lists.values.to_numpy().copy(), offsets, sums, highest, ends)
    filled = np.append(0, np.cumsum(highest > 0))
    return pa.LargeListArray.from_arrays(filled[ends], highest[highest > 0])


@kernel
def _keep_highest(
    hashes: np.ndarray, offsets: Integers, sums: Integers, highest: np.ndarray, ends: Integers
) -> None:
    """Each stretch of `highest` stays in falling order, with zeros where it has room."""
    for row in range(len(sums)):
        first, last = ends[sums[row]], ends[sums[row] + 1] - 1
        for entry in range(offsets[row], offsets[row + 1]):
            new, place = hashes[entry], last + 1
            while place > first and highest[place - 1] < new:
                place -= 1
            if place <= last and (place == first or highest[place - 1] != new):
                for later in range(last, place, -1):
                    highest[later] = highest[later - 1]
                highest[place] = new


@inline
def _same_word(data: np.ndarray, offsets: Integers, one: int, other: int) -> bool:
    size = offsets[one + 1] - offsets[one]
    if size != offsets[other + 1] - offsets[other]:
        return False
    differs: Any = 0
    for at in range(size):
        differs |= np.int64(data[offsets[one] + at] ^ data[offsets[other] + at])
    return differs == 0
