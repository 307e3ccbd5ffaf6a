"""Choose the alphabet, and write words as its ids. Every method starts from these."""

from dataclasses import dataclass

import numpy as np

from tokenloom.counts.table import buffers_of
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.text.byte_level import CHAR_OF_BYTE, FALLBACK_TOKENS
from tokenloom.trainers.request import Request

_CODE_POINTS = 0x110000
_FALLBACK_COVERAGE = 0.9995
# A character has up to four forms: bare, with a prefix, with a suffix, and with both.
_CONTINUES, _ENDS = 1, 2


@dataclass(frozen=True)
class Symbols:
    """Word k is `ids[offsets[k]:offsets[k + 1]]`."""

    alphabet: list[str]
    ids: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray
    real_counts: np.ndarray | None


def to_symbols(words: Words, request: Request, needed: str = "") -> Symbols:
    """The alphabet is sorted as `tokenizers` sorts it, and has the characters in `needed`."""
    layout = request.layout
    data, offsets = buffers_of(words.texts)
    prefix, suffix = layout.continuation_prefix, layout.end_of_word_suffix
    if layout.on_bytes:
        chars = np.array([ord(CHAR_OF_BYTE[byte]) for byte in range(256)], np.int32)
        if not prefix and not suffix:
            ids = np.argsort(np.argsort(chars)).astype(np.uint8)[data]
            alphabet = sorted(CHAR_OF_BYTE.values())
            return Symbols(alphabet, ids, offsets, words.counts, words.real_counts)
        keys = chars[data]
    else:
        keys, offsets = _code_points(data, offsets)

    # A key is a form and a code point.
    forms = np.full(len(keys), _CONTINUES if prefix else 0, np.int8)
    forms[offsets[:-1]] = 0
    forms[offsets[1:] - 1] |= _ENDS if suffix else 0
    keys += forms * np.int32(_CODE_POINTS)
    weights = np.repeat(words.counts.astype(np.float64), np.diff(offsets))
    seen = np.bincount(keys, weights, 4 * _CODE_POINTS).reshape(4, -1)
    del weights, forms
    kept = np.zeros(seen.shape, bool)
    if layout.on_bytes:
        affixed = (_CONTINUES if prefix else 0) | (_ENDS if suffix else 0)
        for form in range(4):
            kept[form, chars] = form & affixed == form
    else:
        chosen = _choose_characters(seen, request, needed)
        kept[:, chosen] = seen[:, chosen] > 0
        kept[0, chosen] = True
    alphabet = [
        prefix * (form & _CONTINUES) + chr(point) + suffix * (form >= _ENDS)
        for form, point in np.argwhere(kept).tolist()
    ]
    id_of_key = np.where(kept, np.cumsum(kept).reshape(4, -1) - 1, -1).astype(np.int32)
    return _without_gaps(alphabet, id_of_key.ravel()[keys], offsets, words)


def fixed_tokens(request: Request, alphabet: list[str]) -> list[str]:
    """The tokens that a vocabulary has before any is learned."""
    fallback = FALLBACK_TOKENS if request.layout.byte_fallback else ()
    tokens = [token for token in (*fallback, *alphabet) if token not in request.added]
    if len(tokens) > request.slots:
        added = len(request.added)
        fewer = "" if request.layout.on_bytes else ", or lower model.character_coverage"
        raise UserError(
            f"vocab_size={request.slots + added} can't hold an alphabet of {len(tokens):,} and "
            f"{added} special tokens. Set vocab_size to at least {len(tokens) + added}{fewer}."
        )
    return tokens


def _code_points(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = np.frombuffer(str(data.data, "utf-8").encode("utf-32-le"), np.int32).copy()
    starts_character = (data & 0xC0 != 0x80).view(np.uint8)
    lengths = np.add.reduceat(starts_character, offsets[:-1], dtype=np.int32)
    return points, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _choose_characters(seen: np.ndarray, request: Request, needed: str) -> np.ndarray:
    totals = seen.sum(axis=0)
    present = np.flatnonzero(totals)
    commonest = present[np.argsort(-totals[present], kind="stable")]
    coverage, fallback = request.model.character_coverage, request.layout.byte_fallback
    if coverage is None:
        coverage = _FALLBACK_COVERAGE if fallback else 1.0
        slots_taken = np.cumsum(1 + (seen[1:, commonest] > 0).sum(axis=0))
        room = (request.slots - len(FALLBACK_TOKENS) * fallback - len(set(needed))) // 2
        commonest = commonest[: max(int(np.searchsorted(slots_taken, room, side="right")), 1)]
    enough = np.searchsorted(np.cumsum(totals[commonest]), coverage * totals.sum()) + 1
    return np.union1d(commonest[:enough], np.array([ord(char) for char in needed], int))


def _without_gaps(
    alphabet: list[str], ids: np.ndarray, offsets: np.ndarray, words: Words
) -> Symbols:
    """Cut words at the characters left out, so that no token joins their neighbours."""
    gaps = np.flatnonzero(ids < 0)
    if not len(gaps):
        return Symbols(alphabet, ids, offsets, words.counts, words.real_counts)
    cuts = np.union1d(offsets, gaps + 1)
    origins = np.searchsorted(offsets, cuts[:-1], side="right") - 1
    cuts -= np.searchsorted(gaps, cuts)
    filled = np.diff(cuts) > 0
    origins = origins[filled]
    real = None if words.real_counts is None else words.real_counts[origins]
    offsets = np.append(cuts[:-1][filled], cuts[-1])
    return Symbols(alphabet, ids[ids >= 0], offsets, words.counts[origins], real)
