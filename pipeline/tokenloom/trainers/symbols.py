"""Choose the alphabet, and write words as its ids. Every method starts from these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import ModelConfig
from tokenloom.corpus.batches import buffers_of
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.tokenizer.layout import Layout
from tokenloom.trainers.limits import Limits
from tokenloom.trainers.method import Request

CODE_POINTS = 0x110000
_BYTE_CHARS = np.array([ord(CHAR_OF_BYTE[byte]) for byte in range(256)], np.int32)
_BYTES_AT_ONCE = 1_000_000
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
    groups: np.ndarray | None = None
    documents: pa.Array | None = None


def to_symbols(words: Words, request: Request[ModelConfig], needed: str = "") -> Symbols:
    """Choose an alphabet that has the characters in `needed`, sorted as `tokenizers` sorts it."""
    layout = request.layout
    prefix, suffix = layout.continuation_prefix, layout.end_of_word_suffix
    if layout.on_bytes and not prefix and not suffix:
        return in_alphabet(sorted(CHAR_OF_BYTE.values()), words, layout)

    kept = np.zeros((4, CODE_POINTS), bool)
    if layout.on_bytes:
        affixed = (_CONTINUES if prefix else 0) | (_ENDS if suffix else 0)
        for form in range(4):
            kept[form, _BYTE_CHARS] = form & affixed == form
    else:
        seen = _seen(words, layout)
        present = np.flatnonzero(seen.any(axis=0))
        seen[:, unwanted_characters(words, present, request.limits, needed)] = 0
        chosen = _choose_characters(seen, request, needed)
        kept[:, chosen] = seen[:, chosen] > 0
        kept[0, chosen] = True
    alphabet = _spellings(kept, layout)
    id_of_key = np.full(kept.size, -1, np.int32)
    id_of_key[kept.ravel()] = np.arange(len(alphabet))
    return _written(alphabet, id_of_key, words, layout)


def in_alphabet(alphabet: list[str], words: Words, layout: Layout) -> Symbols:
    """Write words in an alphabet that `to_symbols` gave, without prefixes or suffixes."""
    if layout.on_bytes:
        data, offsets = buffers_of(words.texts)
        ids = np.argsort(np.argsort(_BYTE_CHARS)).astype(np.uint8)[data]
        return written_as(alphabet, ids, offsets, words)
    id_of_key = np.full(CODE_POINTS, -1, np.int32)
    id_of_key[list(map(ord, alphabet))] = np.arange(len(alphabet))
    return _written(alphabet, id_of_key, words, layout)


def covering(request: Request[ModelConfig], coverage: float) -> Request[ModelConfig]:
    return replace(request, model=replace(request.model, character_coverage=coverage))


def count_symbols(words: Words, layout: Layout) -> dict[str, int]:
    """How often each symbol occurs, by its spelling in a vocabulary."""
    seen = _seen(words, layout)
    return dict(zip(_spellings(seen, layout), seen[seen > 0].astype(int).tolist(), strict=True))


def ids_of_keys(vocabulary: Mapping[str, int], layout: Layout) -> np.ndarray:
    """By the keys of `symbol_keys`, each symbol's id in the vocabulary, or -1."""
    ids = np.full((4, CODE_POINTS), -1, np.int32)
    longest = 1 + len(layout.continuation_prefix + layout.end_of_word_suffix)
    short = [(token, index) for token, index in vocabulary.items() if len(token) <= longest]
    for form in range(4):
        before, after = _affixes(form, layout)
        size = len(before) + 1 + len(after)
        for token, index in short:
            if len(token) == size and token.startswith(before) and token.endswith(after):
                ids[form, ord(token[len(before)])] = index
    return ids.ravel()


def _seen(words: Words, layout: Layout) -> np.ndarray:
    seen = np.zeros((4, CODE_POINTS))
    for rows, keys, lengths in symbol_keys(words, layout):
        np.add.at(seen.ravel(), keys, np.repeat(words.counts[rows].astype(float), lengths))
    return seen


def _spellings(present: np.ndarray, layout: Layout) -> list[str]:
    places = np.argwhere(present).tolist()
    return [chr(point).join(_affixes(form, layout)) for form, point in places]


def _affixes(form: int, layout: Layout) -> tuple[str, str]:
    prefix, suffix = layout.continuation_prefix, layout.end_of_word_suffix
    return prefix if form & _CONTINUES else "", suffix if form & _ENDS else ""


def symbol_keys(words: Words, layout: Layout) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Some rows at a time: a key for each symbol, of its form and code point, and the lengths."""
    data, offsets = buffers_of(words.texts)
    edges = np.searchsorted(offsets, np.arange(0, len(data), _BYTES_AT_ONCE)).tolist()
    for first, last in pairwise(sorted({*edges, len(words.texts)})):
        text, lengths = data[offsets[first] : offsets[last]], np.diff(offsets[first : last + 1])
        if layout.on_bytes:
            keys = _BYTE_CHARS[text]
        else:
            keys = np.frombuffer(text.tobytes().decode().encode("utf-32-le"), "<i4").copy()
            starts = offsets[first:last] - offsets[first]
            lengths = np.add.reduceat(text & 0xC0 != 0x80, starts, dtype=np.int64)
        ends = np.cumsum(lengths)
        if layout.continuation_prefix:
            keys += _CONTINUES * CODE_POINTS
            keys[ends - lengths] -= _CONTINUES * CODE_POINTS
        if layout.end_of_word_suffix:
            keys[ends - 1] += _ENDS * CODE_POINTS
        yield slice(first, last), keys, lengths


def _written(alphabet: list[str], id_of_key: np.ndarray, words: Words, layout: Layout) -> Symbols:
    """Words are cut at the characters left out, so that no token joins their neighbours."""
    nothing = np.empty(0, np.int32)
    all_ids, all_lengths, all_origins = [nothing], [np.zeros(1, np.int32)], [nothing]
    for rows, keys, lengths in symbol_keys(words, layout):
        ids, ends = id_of_key[keys], np.cumsum(lengths)
        gaps = np.flatnonzero(ids < 0)
        cuts = np.union1d(ends, gaps + 1) if len(gaps) else ends
        pieces = np.diff(cuts - np.searchsorted(gaps, cuts), prepend=0)
        all_ids.append(ids[ids >= 0])
        all_lengths.append(pieces[pieces > 0].astype(np.int32))
        all_origins.append(rows.start + np.searchsorted(ends, cuts[pieces > 0]))
    offsets = np.cumsum(np.concatenate(all_lengths), dtype=np.int64)
    by_piece = words.with_rows(words.texts, np.concatenate(all_origins))
    return written_as(alphabet, np.concatenate(all_ids), offsets, by_piece)


def written_as(alphabet: list[str], ids: np.ndarray, offsets: np.ndarray, words: Words) -> Symbols:
    """These ids, with all that is known of the rows of `words` but their texts."""
    known = words.counts, words.real_counts, words.groups, words.documents
    return Symbols(alphabet, ids, offsets, *known)


def spelling_characters(request: Request[ModelConfig]) -> str:
    """The characters of the added and byte tokens, for a Unigram to write them as plain text."""
    return "".join((*request.added, *request.layout.fallback_tokens, request.layout.space_mark))


def fixed_tokens(request: Request[ModelConfig], alphabet: list[str]) -> list[str]:
    """The tokens that a vocabulary has before any is learned."""
    fallback = request.layout.fallback_tokens
    tokens = [token for token in (*fallback, *alphabet) if token not in request.added]
    if len(tokens) > request.slots:
        added = len(request.added)
        given_share = request.model.character_coverage not in (None, "auto")
        fewer = ", or lower model.character_coverage" if given_share else ""
        raise UserError(
            f"vocab_size={request.slots + added} can't hold an alphabet of {len(tokens):,} and "
            f"{added} special tokens. Set vocab_size to at least {len(tokens) + added}{fewer}."
        )
    return tokens


def unwanted_characters(
    words: Words, points: np.ndarray, limits: Limits, needed: str = ""
) -> np.ndarray:
    """Those of these sorted code points that the limits leave to byte fallback, if any."""
    layout, least = limits.layout, limits.keys.min_documents
    characters = list(map(chr, points.tolist()))
    if not layout.byte_fallback:
        limits.ban.spare_alphabet(characters)
        return points[:0]
    wanted = np.array(limits.allowed(characters), bool)
    if words.documents is not None:
        from tokenloom.counts.by_document import documents_of

        placed = (
            (rows, points.searchsorted(keys % CODE_POINTS), lengths)
            for rows, keys, lengths in symbol_keys(words, layout)
        )
        found = documents_of(placed, words.documents, len(points), least)
        wanted &= np.array([len(each) >= least for each in found], bool)
    return points[~wanted & ~np.isin(points, list(map(ord, needed)))]


def _choose_characters(seen: np.ndarray, request: Request[ModelConfig], needed: str) -> np.ndarray:
    totals = seen.sum(axis=0)
    present = np.flatnonzero(totals)
    commonest = present[np.argsort(-totals[present], kind="stable")]
    coverage, fallback = request.model.character_coverage, request.layout.byte_fallback
    if coverage is None or coverage == "auto":
        coverage = _FALLBACK_COVERAGE if fallback else 1.0
        slots_taken = np.cumsum(1 + (seen[1:, commonest] > 0).sum(axis=0))
        room = (request.slots - len(request.layout.fallback_tokens) - len(set(needed))) // 2
        commonest = commonest[: max(int(np.searchsorted(slots_taken, room, side="right")), 1)]
    enough = np.searchsorted(np.cumsum(totals[commonest]), coverage * totals.sum()) + 1
    return np.union1d(commonest[:enough], np.array([ord(char) for char in needed], int))
