"""Takes documents through a text pipeline: cut the specials, normalize, and mark the pre-tokens."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tokenizers

from tokenloom.runtime.kernels import inline, kernel, stored
from tokenloom.scan.automata import (
    FIRST_LEAD,
    ROW_LENGTH,
    STARTS_PIECE,
    Automata,
    Transitions,
    build_automata,
)
from tokenloom.scan.characters import bert_classes, digits
from tokenloom.scan.normalizer import load_normal_form, normalize
from tokenloom.scan.text import (
    MASK_BYTES,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    bytes_between,
    copy_bytes,
    decode,
    join_pieces,
    local_integers,
    lowest_bit,
    pointer,
    without_lowest_bit,
)
from tokenloom.tokenizer.steps import keeping_marks

_PORTION_BYTES = 1 << 20
# Each lookup waits for the one before, so a processor is kept busy with several stretches at once.
_LANES = 8
_LANE_BYTES = 17 * 64  # an odd number of cache lines, so that lanes don't compete for the same sets
_BLOCK_BYTES = _LANES * _LANE_BYTES


class Scanner:
    """Finds the pre-tokens of documents. It never changes, so threads may share it.

    `split` and `normalizer` are as `TextPipeline.native_names` gives them. Each of `specials` is
    cut from the text before anything else, and no pre-token spans its place.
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


class Split(NamedTuple):
    stages: list[Automata]  # each cuts the pieces of the one before
    dropped: str  # characters that come out as pieces of their own, and aren't words


def load_split(name: str) -> Split:
    """Compile a split of conf/pre_tokenizer. `name` is as `TextPipeline.native_names` gives it."""
    # Late, or every edit to the config's code would make this module's kernel stale.
    from tokenloom.tokenizer.pipeline import named_splits

    version = tokenizers.__version__
    stages = [_digit_stage(version)] if name.startswith("digits+") else []
    plain = name.removeprefix("digits+").removesuffix("+marks")
    if plain == "bert":
        stage, dropped = _bert_stage(version)
        return Split([*stages, stage], dropped)
    patterns = [step.regex for step in named_splits(plain) if step.regex]
    if name.endswith("+marks"):
        patterns = [keeping_marks(pattern) for pattern in patterns]
    return Split([*stages, *(_pattern_stage(pattern, version) for pattern in patterns)], dropped="")


def mark_starts(text: Bytes, automata: Automata) -> Bytes:
    """A byte for each of the text's, which is at least STARTS_PIECE where a piece starts.

    Each separator is a piece of its own.
    """
    size = -(-len(text) // _BLOCK_BYTES) * _BLOCK_BYTES
    marks = np.empty(size, np.uint8)
    _scan(text, *automata, np.empty(size, np.uint8), marks)
    return marks[: len(text)]


def piece_offsets(marks: Bytes) -> Integers:
    """Where each piece starts, and where the last one ends."""
    return np.flatnonzero(marks[: len(marks) - PADDING + 1] >= STARTS_PIECE)


@stored
def _pattern_stage(pattern: str, _tokenizers_version: str) -> Automata:
    return build_automata(pattern)


@stored
def _bert_stage(_tokenizers_version: str) -> tuple[Automata, str]:
    dropped, apart = bert_classes()
    return _setting_apart(dropped + apart), dropped


@stored
def _digit_stage(_tokenizers_version: str) -> Automata:
    return _setting_apart(digits())


def _setting_apart(characters: str) -> Automata:
    listed = "".join(rf"\x{{{ord(character):x}}}" for character in characters)
    return build_automata(f"[{listed}]")


@kernel
def _scan(
    text: Bytes,
    symbol: Bytes,
    backward: Transitions,
    forward: Transitions,
    viable: Bytes,
    marks: Bytes,
) -> None:
    data, symbols = pointer(text), pointer(marks)  # the symbols are spent before marks are written
    copy_bytes(symbols, 0, data, 0, len(text))
    for at in range(len(text), len(marks)):
        symbols[at] = SEPARATOR
    for block in range(0, len(text) - PADDING, MASK_BYTES):
        leads = bytes_between(data, block, FIRST_LEAD, SEPARATOR - 1)
        while leads:
            at = block + lowest_bit(leads)
            leads = without_lowest_bit(leads)
            symbols[at] = pointer(symbol)[decode(data, at)[0]]
    _run(pointer(backward), symbols, pointer(viable), len(marks), -1)
    _run(pointer(forward), pointer(viable), pointer(marks), len(marks), 1)


@inline
def _run(table: np.ndarray, inputs: np.ndarray, states: np.ndarray, size: int, step: int) -> None:
    """Write an automaton's state after each input, going through them in the direction `step`."""
    rows, true_row = local_integers(_LANES), 0
    for done in range(0, size, _BLOCK_BYTES):
        block = done if step > 0 else size - 1 - done
        for lane in range(_LANES):
            rows[lane] = 0  # a guess
        for offset in range(_LANE_BYTES):
            for lane in range(_LANES):
                at = block + step * (lane * _LANE_BYTES + offset)
                rows[lane] = states[at] = table[rows[lane] + inputs[at]]
        # Redo each lane from its true state until the two agree, which mostly takes under a word.
        redone = 0
        while redone < _BLOCK_BYTES:
            at = block + step * redone
            true_row = table[true_row + inputs[at]]
            if states[at] * ROW_LENGTH == true_row:
                redone += _LANE_BYTES - redone % _LANE_BYTES
                true_row = states[block + step * (redone - 1)] * ROW_LENGTH
            else:
                states[at] = true_row
                redone += 1
