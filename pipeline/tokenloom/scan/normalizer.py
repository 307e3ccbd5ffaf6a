"""Normalizes a text by tables, built from what `tokenizers` does to each character.

NFC and NFKC expand each character, put marks in order, and compose pairs. NFD and NFKD don't
compose, and the other normalizers only expand.

Stable characters are copied. Any other is part of a *cluster*, which runs from the last stable
character to the next, and is expanded, ordered and composed as Unicode's annex 15 says.
"""

import json
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import normalizers

from tokenloom.runtime.kernels import inline, kernel, stored
from tokenloom.scan.characters import characters_matching, code_points, every_character
from tokenloom.scan.pattern import literal
from tokenloom.scan.text import (
    MAX_CHARACTER_BYTES,
    PADDING,
    POINTS,
    SEPARATOR,
    SEPARATOR_POINT,
    Bytes,
    Integers,
    decode,
    encode,
    load8,
    pointer,
    store8,
)
from tokenloom.tokenizer.steps import Step, word_splitter

_NO_ROOM = -1
_NO_RANK = 256  # above all ranks
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F

_Points = NDArray[np.int32]

_PAIR_SHIFT = 21  # the bits of a code point

_NOT_ASCII = 0x80
_EXPANDERS = {
    form: normalizers.NFKD if "K" in form else normalizers.NFD
    for form in ("NFC", "NFD", "NFKC", "NFKD")
}

# `Precompiled` looks a grapheme of under six bytes up as a whole. These cover every such grapheme:
# what may extend one, in all sizes and in two bytes, and what may stand before its letter.
_EXTENDS = (
    r"\p{M}\x{200c}\x{200d}\x{e33}\x{eb3}\x{ff9e}\x{ff9f}\x{1f3fb}-\x{1f3ff}\x{e0020}-\x{e007f}"
)
_SHORT_GRAPHEME = (
    rf"[\x{{0}}-\x{{7ff}}&&[^\r\n]][{_EXTENDS}]|[^\r\n][\p{{M}}&&[\x{{0}}-\x{{7ff}}]]"
    r"|[\x{600}-\x{605}\x{6dd}\x{70f}\x{890}\x{891}\x{8e2}\x{d4e}]"
)

# Flags of a character.
_STABLE = 1  # it stays as it is unless something after it joins it, and joins nothing before it
_JOINS = 2  # it is the second of some pair


class NormalForm(NamedTuple):
    ascii_map: Bytes  # by byte: the one ASCII byte that it becomes, else _NOT_ASCII
    flags: Bytes
    rank: Bytes  # the order of marks; 0 for what is never moved
    expansion_start: _Points  # where in `expansions`; it ends where that of the next point starts
    expansions: _Points
    pairs: Integers  # sorted
    composites: _Points  # what each of `pairs` becomes


def normalize(text: Bytes, form: NormalForm) -> Bytes:
    room = len(text) + len(text) // 2
    while True:
        result = np.empty(room + PADDING, np.uint8)
        # Only as much of these is touched as the longest cluster needs.
        cluster, spare = np.empty((2, room // MAX_CHARACTER_BYTES), np.int32)
        size = _normalize(text, *form, cluster, spare, result)
        if size != _NO_ROOM:
            result[size : size + PADDING] = SEPARATOR
            return result[: size + PADDING]
        room *= 2


def load_normal_form(step: str) -> NormalForm:
    """The tables for a normalizer's step, which is given as JSON."""
    return _build_normal_form(step, tokenizers.__version__)


def context_pattern(step: str) -> str | None:
    """A pattern for the words in which the step doesn't treat each character as its table does."""
    return _context_pattern(step, tokenizers.__version__)


@kernel
def _normalize(
    text: Bytes,
    ascii_map: Bytes,
    flags: Bytes,
    rank: Bytes,
    expansion_start: _Points,
    expansions: _Points,
    pairs: Integers,
    composites: _Points,
    cluster: _Points,
    spare: _Points,
    result: Bytes,
) -> int:
    """Returns the size of the result, or _NO_ROOM."""
    source, target, points = pointer(text), pointer(result), pointer(cluster)
    flags_of, rank_of, start_of = pointer(flags), pointer(rank), pointer(expansion_start)
    end, room = len(text) - PADDING, len(result) - PADDING
    read = written = 0
    stable_size = 0  # of the character before `read`, if that was copied
    while read < end:
        if written >= room:
            return _NO_ROOM
        eight = load8(source, read)
        if not eight & _HIGH_BITS and _map_eight(source, read, target, written, pointer(ascii_map)):
            read, written, stable_size = read + 8, written + 8, 1
            continue
        store8(target, written, eight)
        point, size = decode(source, read)
        if flags_of[point] & _STABLE:
            read, written = read + size, written + size
            stable_size = 0 if point == SEPARATOR_POINT else size
            continue

        stop = read + size
        read, written, stable_size = read - stable_size, written - stable_size, 0
        length = 0
        while read < end:
            point, size = decode(source, read)
            if read >= stop and flags_of[point] & _STABLE:
                break
            for part in range(start_of[point], start_of[point + 1]):
                if written + (length + 1) * MAX_CHARACTER_BYTES > room:
                    return _NO_ROOM
                points[length] = pointer(expansions)[part]
                length += 1
            read += size
        if len(pairs):
            _order_marks(points, length, rank_of, pointer(spare))
            length = _compose(points, length, flags_of, rank_of, pairs, pointer(composites))
        for index in range(length):
            written = encode(target, written, points[index])
    return written if written <= room else _NO_ROOM


@inline
def _map_eight(
    source: np.ndarray, read: int, target: np.ndarray, written: int, ascii_map: np.ndarray
) -> bool:
    """Map eight bytes at once, and tell whether each became one ASCII byte."""
    seen = 0
    for byte in range(8):
        mapped = target[written + byte] = ascii_map[source[read + byte]]
        seen |= mapped
    return seen < _NOT_ASCII


@inline
def _order_marks(points: np.ndarray, length: int, rank: np.ndarray, spare: np.ndarray) -> None:
    """Sort each run of marks stably, in a pass for each rank that it has: they are few."""
    start = 0
    while start < length:
        stop = start
        while stop < length and rank[points[stop]]:
            spare[stop] = points[stop]
            stop += 1
        placed, current = start, 0
        while placed < stop and stop - start > 1:
            following = _NO_RANK
            for index in range(start, stop):
                its_rank = rank[spare[index]]
                if its_rank == current:
                    points[placed] = spare[index]
                    placed += 1
                elif current < its_rank < following:
                    following = its_rank
            current = following
        start = stop + 1


@inline
def _compose(
    points: np.ndarray,
    length: int,
    flags: np.ndarray,
    rank: np.ndarray,
    pairs: np.ndarray,
    composites: np.ndarray,
) -> int:
    """Join each character to the last of rank 0, where they are a pair and nothing blocks it."""
    kept, base = 0, -1
    for index in range(length):
        point = points[index]
        if base >= 0 and flags[point] & _JOINS:
            pair = points[base] << _PAIR_SHIFT | point
            found = _last_not_above(pointer(pairs), len(pairs), pair)
            if pairs[found] == pair and (base == kept - 1 or rank[points[kept - 1]] < rank[point]):
                points[base] = composites[found]
                continue
        if not rank[point]:
            base = kept
        points[kept] = point
        kept += 1
    return kept


@inline
def _last_not_above(values: np.ndarray, size: int, wanted: int) -> int:
    found = 0
    while size > 1:
        half = size >> 1
        found += half * (values[found + half] <= wanted)
        size -= half
    return found


@stored
def _context_pattern(described: str, _tokenizers_version: str) -> str | None:
    step = Step(json.loads(described))
    if step.kind == "Precompiled":
        return rf"\r\n| ?[^ \r\n]*(?:{_SHORT_GRAPHEME})[^ \r\n]*"
    normalize = word_splitter([step], []).normalizer.normalize_str
    if step.kind == "BertNormalizer" and normalize("é") == "e":
        # Stripping accents takes NFD first, which reorders the few marks that then stay.
        staying = {mark for mark in _ranked_marks()[0] if normalize(mark)}
        holding = [c for c, parts in _changes(normalizers.NFD()).items() if staying & set(parts)]
        return f"[^ ]*[{literal(''.join(sorted({*staying, *holding})))}][^ ]*"
    return None


@stored
def _build_normal_form(described: str, _tokenizers_version: str) -> NormalForm:
    step, rank = Step(json.loads(described)), np.zeros(POINTS, np.uint8)
    whole = word_splitter([step], []).normalizer
    if step.kind in _EXPANDERS:
        expanded = _changes(_EXPANDERS[step.kind]())
        changed = {old: new for old in expanded if (new := whole.normalize_str(old)) != old}
        composed = _pairs({old: expanded[old] for old in expanded.keys() - changed.keys()})
        composed = composed or {SEPARATOR_POINT << _PAIR_SHIFT | 0x300: 0}  # so marks are ordered
        marks, ranks = _ranked_marks()
        rank[code_points(marks)] = ranks
    else:
        expanded = changed = _changes(whole)
        composed = {}

    pairs = np.array(sorted(composed), np.int64)
    flags = np.where(rank == 0, _STABLE, 0).astype(np.uint8)
    flags[pairs & (1 << _PAIR_SHIFT) - 1] = _JOINS
    flags[code_points("".join(changed))] &= _JOINS
    composites = np.array([composed[pair] for pair in pairs.tolist()], np.int32)
    return NormalForm(
        _ascii_map(expanded), flags, rank, *_expansion_table(expanded), pairs, composites
    )


def _changes(normalizer: normalizers.Normalizer) -> dict[str, str]:
    """What each character becomes on its own, if that is something else."""
    changes: dict[str, str] = {}
    everything = every_character()
    for start in range(0, len(everything), 256):
        block = everything[start : start + 256]
        apart = "|".join(block)
        if normalizer.normalize_str(apart) != apart:
            changes |= {old: new for old in block if (new := normalizer.normalize_str(old)) != old}
    return changes


def _ascii_map(expanded: dict[str, str]) -> Bytes:
    results = [expanded.get(chr(byte), chr(byte)).encode() for byte in range(_NOT_ASCII)]
    table = np.full(256, _NOT_ASCII, np.uint8)
    table[:_NOT_ASCII] = [result[0] if len(result) == 1 else _NOT_ASCII for result in results]
    return table


def _pairs(expansions: dict[str, str]) -> dict[int, int]:
    """The pair that makes each composite, given its expansion."""
    compose = normalizers.NFC().normalize_str
    return {
        ord(compose(parts[:-1])) << _PAIR_SHIFT | ord(parts[-1]): ord(composite)
        for composite, parts in expansions.items()
    }


def _ranked_marks() -> tuple[str, list[int]]:
    """The marks that normalization reorders, and the rank of each."""
    reorder = normalizers.NFD().normalize_str

    def swapped(first: str, second: str) -> bool:
        return reorder(first + second) != first + second

    lowest, highest = "\N{COMBINING TILDE OVERLAY}", "\N{COMBINING GREEK YPOGEGRAMMENI}"
    simple = [mark for mark in characters_matching(r"\p{M}") if reorder(mark) == mark]
    marks = reorder("".join(m for m in simple if swapped(m, lowest) or swapped(highest, m)))
    rises = [swapped(later, earlier) for earlier, later in pairwise(marks)]
    return marks, list(accumulate(rises, initial=1))


def _expansion_table(expanded: dict[str, str]) -> tuple[_Points, _Points]:
    sizes = np.ones(POINTS, np.int64)
    points = code_points("".join(sorted(expanded)))
    sizes[points] = [len(expanded[old]) for old in sorted(expanded)]
    expansions = np.repeat(np.arange(POINTS, dtype=np.int32), sizes)
    expansions[np.isin(expansions, points)] = code_points(
        "".join(expanded[old] for old in sorted(expanded))
    )
    return np.concatenate([[0], sizes.cumsum()]).astype(np.int32), expansions
