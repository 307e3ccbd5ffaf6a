"""Takes documents through a text pipeline: cut the specials, normalize, and mark the pre-tokens."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenloom.runtime.kernels import kernel
from tokenloom.scan.intrinsics import (
    MASK_BYTES,
    bytes_between,
    lowest_bit,
    pointer,
    without_lowest_bit,
)
from tokenloom.scan.normalizer import load_normal_form, normalize
from tokenloom.scan.splits import load_split, mark_starts, piece_offsets
from tokenloom.scan.text import PADDING, SEPARATOR, Bytes, Integers, join_pieces

_PORTION_BYTES = 1 << 20


class Scanner:
    """Finds the pre-tokens of documents. It never changes, so threads may share it.

    `split` and `normalizer` are as `TextPipeline.known_names` gives them. Each of `specials` is cut
    from the text before anything else, and no pre-token spans its place.
    """

    def __init__(self, *, split: str, normalizer: str, specials: Sequence[str]) -> None:
        self._split = load_split(split)
        self._form = None if normalizer == "none" else load_normal_form(normalizer)
        self._specials = _build_trie(tuple(specials))

    @property
    def dropped(self) -> list[bytes]:
        """The pieces that are marked like any other but aren't pre-tokens, each one character."""
        return [bytes([SEPARATOR]), *map(str.encode, self._split.dropped)]

    def scan(self, data: Bytes, offsets: Integers) -> Iterator[tuple[Bytes, Bytes]]:
        """Yield the documents `data[offsets[k] : offsets[k + 1]]` as texts, with their marks.

        A text has about 1 MB of whole documents, which bounds the working memory and stays in the
        processor's cache. The marks are those of `mark_starts`.
        """
        *earlier, last = self._split.stages
        first = 0
        while first < len(offsets) - 1:
            fitting = int(np.searchsorted(offsets, offsets[first] + _PORTION_BYTES, "right")) - 1
            stop = max(fitting, first + 1)
            text = join_pieces(data, offsets[first : stop + 1])
            _cut_specials(text, *self._specials)
            if self._form is not None:
                text = normalize(text, self._form)
            for automata in earlier:
                text = join_pieces(text, piece_offsets(mark_starts(text, automata)))
            yield text, mark_starts(text, last)
            first = stop


class _Trie(NamedTuple):
    """The specials' prefixes, by length and then by bytes, so that siblings are neighbours."""

    last_byte: Bytes
    is_whole: Bytes
    first_child: Integers  # a node's children end where those of the next node begin


@functools.lru_cache(maxsize=4)
def _build_trie(specials: tuple[str, ...]) -> _Trie:
    whole = {special.encode() for special in specials if special}
    prefixes = {special[:size] for special in whole for size in range(1, len(special) + 1)}
    children = Counter(prefix[:-1] for prefix in prefixes)
    nodes = [b"", *sorted(prefixes, key=lambda prefix: (len(prefix), prefix))]
    return _Trie(
        last_byte=np.array([node[-1] if node else 0 for node in nodes], np.uint8),
        is_whole=np.array([node in whole for node in nodes], np.uint8),
        first_child=np.cumsum([1, *(children[node] for node in nodes)], dtype=np.int64),
    )


@kernel
def _cut_specials(text: Bytes, last_byte: Bytes, is_whole: Bytes, first_child: Integers) -> None:
    """Overwrite each special with separators: the leftmost first, and of those the longest."""
    if len(last_byte) == 1:
        return
    data, label, child_of = pointer(text), pointer(last_byte), pointer(first_child)
    least, most = label[1], label[child_of[1] - 1]
    for block in range(0, len(text) - PADDING, MASK_BYTES):
        candidates = bytes_between(data, block, least, most)
        while candidates:
            start = end = at = block + lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            child, stop = child_of[0], child_of[1]
            while child < stop:
                if label[child] != data[at]:
                    child += 1
                    continue
                at += 1
                if is_whole[child]:
                    end = at
                child, stop = child_of[child], child_of[child + 1]
            for at in range(start, end):
                data[at] = SEPARATOR
