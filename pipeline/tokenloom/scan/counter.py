"""The native counter: from a batch of documents to counts of pre-tokens."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenloom.scan.encoding import SEPARATOR, Bytes, Integers
from tokenloom.scan.normal_forms import load_normal_form
from tokenloom.scan.normalize import normalize
from tokenloom.scan.pieces import join_pieces
from tokenloom.scan.scan import mark_starts, piece_offsets
from tokenloom.scan.specials import build_trie, cut_specials
from tokenloom.scan.splits import load_split
from tokenloom.scan.table import WordTable

_PORTION_BYTES = 1 << 20


class NativeCounter:
    """Counts pre-tokens as raw UTF-8. One thread at a time may use it.

    `split` and `normalizer` are names from conf/. Each of `specials` is cut from the text before
    anything else, and what lies on either side of it is counted apart.
    """

    def __init__(self, *, split: str, normalizer: str, specials: Sequence[str]) -> None:
        # All counters share these three.
        self._split = load_split(split)
        self._form = None if normalizer == "none" else load_normal_form(normalizer)
        self._specials = build_trie(tuple(specials))
        self._table = WordTable()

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
        for text in _portions(texts):
            cut_specials(text, self._specials)
            if self._form is not None:
                text = normalize(text, self._form)
            *earlier, last = self._split.stages
            for automata in earlier:
                text = join_pieces(text, piece_offsets(mark_starts(text, automata)))
            self._table.add(text, mark_starts(text, last))

    def drain(self) -> tuple[pa.LargeBinaryArray, Integers]:
        """The distinct words, in no useful order, and their counts. The counter is empty again."""
        not_words = [bytes([SEPARATOR]), *map(str.encode, self._split.dropped)]
        counted = self._table.export(without=not_words)
        self._table = WordTable()
        return counted


def prepare(split: str, normalizer: str) -> None:
    """Build or load all tables and kernels for these, so that workers needn't each do it."""
    counter = NativeCounter(split=split, normalizer=normalizer, specials=())
    # `pa.array` would import pandas, which takes longer than loading the kernels.
    offsets, data = pa.py_buffer(np.array([0, 1], np.int64)), pa.py_buffer(b"a")
    counter.add(pa.LargeStringArray.from_buffers(1, offsets, data))
    counter.drain()


def _portions(texts: pa.LargeStringArray) -> Iterator[Bytes]:
    """Whole documents, as texts that bound the working memory and stay in the processor's cache."""
    if not len(texts):
        return
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, texts.offset * 8)
    data = np.frombuffer(data_buffer, np.uint8)
    first = 0
    while first < len(texts):
        fitting = int(np.searchsorted(offsets, offsets[first] + _PORTION_BYTES, "right")) - 1
        stop = max(fitting, first + 1)
        yield join_pieces(data, offsets[first : stop + 1])
        first = stop
