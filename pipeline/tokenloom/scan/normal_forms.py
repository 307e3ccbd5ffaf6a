"""Tables that describe a normalizer, built from what `tokenizers` does to each character.

NFC and NFKC expand each character, put marks in order, and compose pairs. BERT's normalizer only
expands.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import normalizers

from tokenloom.runtime.kernels import stored
from tokenloom.scan.characters import characters_matching, code_points, every_character
from tokenloom.scan.encoding import POINTS, Bytes, Integers

Points = NDArray[np.int32]

PAIR_SHIFT = 21  # the bits of a code point

NOT_ASCII = 0x80

# Flags of a character.
STABLE = 1  # it stays as it is unless something after it joins it, and joins nothing before it
JOINS = 2  # it is the second of some pair


class NormalForm(NamedTuple):
    ascii_map: Bytes  # by byte: the one ASCII byte that it becomes, else NOT_ASCII
    flags: Bytes
    rank: Bytes  # the order of marks; 0 for what is never moved
    expansion_start: Points  # where in `expansions`; it ends where that of the next point starts
    expansions: Points
    pairs: Integers  # sorted
    composites: Points  # what each of `pairs` becomes


def load_normal_form(name: str) -> NormalForm:
    return _build_normal_form(name, tokenizers.__version__)


@stored
def _build_normal_form(name: str, _tokenizers_version: str) -> NormalForm:
    rank = np.zeros(POINTS, np.uint8)
    if name == "bert":
        expanded = changed = _changes(normalizers.BertNormalizer(strip_accents=False))
        composed = {}
    else:
        expander, whole = {
            "nfc": (normalizers.NFD(), normalizers.NFC()),
            "nfkc": (normalizers.NFKD(), normalizers.NFKC()),
        }[name]
        expanded = _changes(expander)
        changed = {old: new for old in expanded if (new := whole.normalize_str(old)) != old}
        composed = _pairs({old: expanded[old] for old in expanded.keys() - changed.keys()})
        marks, ranks = _ranked_marks()
        rank[code_points(marks)] = ranks

    pairs = np.array(sorted(composed), np.int64)
    flags = np.where(rank == 0, STABLE, 0).astype(np.uint8)
    flags[pairs & (1 << PAIR_SHIFT) - 1] = JOINS
    flags[code_points("".join(changed))] &= JOINS
    composites = np.array([composed[pair] for pair in pairs.tolist()], np.int32)
    return NormalForm(
        _ascii_map(expanded), flags, rank, *_expansion_table(expanded), pairs, composites
    )


def _changes(normalizer: Any) -> dict[str, str]:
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
    results = [expanded.get(chr(byte), chr(byte)).encode() for byte in range(NOT_ASCII)]
    table = np.full(256, NOT_ASCII, np.uint8)
    table[:NOT_ASCII] = [result[0] if len(result) == 1 else NOT_ASCII for result in results]
    return table


def _pairs(expansions: dict[str, str]) -> dict[int, int]:
    """The pair that makes each composite, given its expansion."""
    compose = normalizers.NFC().normalize_str
    return {
        ord(compose(parts[:-1])) << PAIR_SHIFT | ord(parts[-1]): ord(composite)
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


def _expansion_table(expanded: dict[str, str]) -> tuple[Points, Points]:
    sizes = np.ones(POINTS, np.int64)
    points = code_points("".join(sorted(expanded)))
    sizes[points] = [len(expanded[old]) for old in sorted(expanded)]
    expansions = np.repeat(np.arange(POINTS, dtype=np.int32), sizes)
    expansions[np.isin(expansions, points)] = code_points(
        "".join(expanded[old] for old in sorted(expanded))
    )
    return np.concatenate([[0], sizes.cumsum()]).astype(np.int32), expansions
