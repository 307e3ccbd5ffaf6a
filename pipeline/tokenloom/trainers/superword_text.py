"""The text that superwords are learned from: running text, as the subwords encode it.

Without `running_text` that is a sample of fixed size. With it, the text is counted and encoded a
piece at a time, and only the ids are kept, so memory follows tokens and not bytes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tokenloom.config.schema import ModelConfig
from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.counter import Counting, why_not_native
from tokenloom.counts.words import RunningText, Words, as_model_sees, first_bytes_of
from tokenloom.encode.merges import apply_merges, index_merges
from tokenloom.runtime.budget import MB, release_memory
from tokenloom.tokenizer.pipeline import TextPipeline
from tokenloom.trainers.method import Request
from tokenloom.trainers.native.memory import MAX_CELLS
from tokenloom.trainers.symbols import Symbols, in_alphabet

# What the ids and the merge loop take. Text takes the most where each byte is a token.
_BYTES_A_TOKEN, _BYTES_A_PHRASE, _MOST_BYTES_A_BYTE = 15, 56, 45
_LARGEST_PIECE, _SMALLEST_PIECE = 4 * MB, 2_000
_RESOLUTION = 1024  # of a weight, which is a whole number


@dataclass(frozen=True)
class Phrases:
    symbols: Symbols
    text_bytes: int = 0
    cut_short: Sequence[str] = ()
    """The groups of which memory held less than `running_text`."""


def in_subwords(
    alphabet: list[str],
    merges: list[tuple[str, str]],
    pipeline: TextPipeline,
    request: Request[ModelConfig],
) -> Phrases:
    """The running text as `pipeline` cuts it, with these merges made."""
    running, layout = request.running_text, request.layout
    assert running is not None
    counting = Counting(pipeline, tuple(request.added), native=not why_not_native(pipeline))
    tokens = list(dict.fromkeys([*alphabet, *(left + right for left, right in merges)]))
    number = {token: index for index, token in enumerate(tokens)}
    rows = [(number[left], number[right], number[left + right]) for left, right in merges]
    index = index_merges(np.array(rows))

    def encoded(words: Words) -> Symbols:
        phrases = in_alphabet(alphabet, as_model_sees(words, layout, ()), layout)
        ids, lengths = apply_merges(index, phrases.ids, np.diff(phrases.offsets))
        return replace(phrases, alphabet=tokens, ids=ids, offsets=_offsets(lengths))

    if running.group_bytes is None:
        return Phrases(encoded(running.count(counting)))
    return _read_all(running, lambda piece: encoded(running.count(counting, [(piece, 1)])))


def _read_all(running: RunningText, encode: Callable[[pa.Table], Symbols]) -> Phrases:
    """Groups divide the room by their shares, and those that need less leave it to the others."""
    quota = running.group_bytes
    assert quota is not None
    sizes = {group: min(size.bytes, quota) for group, size in running.counts.groups.items()}
    shares = {group: share for group, share in running.shares.items() if share}
    room = min(running.room, MAX_CELLS * _BYTES_A_TOKEN // 2)
    read, cut_short = {}, []
    for group in sorted(shares, key=lambda g: (sizes[g] / shares[g], g)):
        allowed = int(room * shares[group] / sum(shares[g] for g in shares if g not in read))
        read[group] = reading = _Reading(encode, allowed)
        if not all(map(reading.add, running.documents(group, quota))):
            cut_short.append(group)
        room -= reading.held

    whole = sum(reading.counted_bytes for reading in read.values())
    pieces = []
    for group, reading in read.items():
        weight = max(round(_RESOLUTION * shares[group] * whole / max(reading.counted_bytes, 1)), 1)
        pieces += [replace(piece, counts=piece.counts * weight) for piece in reading.pieces]
        reading.pieces.clear()
    nothing = running.counts.sample(next(iter(shares))).slice(0, 0)
    joined = _joined(pieces or [encode(nothing)])
    del pieces
    release_memory()
    return Phrases(joined, sum(reading.text_bytes for reading in read.values()), sorted(cut_short))


class _Reading:
    """One group's encoded text, within so many bytes of memory."""

    def __init__(self, encode: Callable[[pa.Table], Symbols], room: int) -> None:
        self._encode, self._room = encode, room
        self.pieces: list[Symbols] = []
        self.held = self.text_bytes = self.counted_bytes = 0

    def add(self, documents: pa.Table) -> bool:
        """Whether there was room for all of them."""
        while len(documents):
            fitting = (self._room - self.held) // _MOST_BYTES_A_BYTE
            if fitting < _SMALLEST_PIECE and self.pieces:
                return False
            ends = np.cumsum(lengths_of(documents["text"]))
            some = documents.slice(0, np.searchsorted(ends, min(fitting, _LARGEST_PIECE)) or 1)
            piece = first_bytes_of(some, max(fitting, _SMALLEST_PIECE))
            self._keep(piece)
            if lengths_of(piece["text"]).sum() < ends[len(some) - 1]:
                return False
            documents = documents.slice(len(some))
        return True

    def _keep(self, documents: pa.Table) -> None:
        sizes = lengths_of(documents["text"])
        self.text_bytes += int(sizes.sum())
        self.counted_bytes += int(sizes @ documents["copies"].to_numpy())
        self.pieces.append(piece := _with_pairs(self._encode(documents)))
        self.held += _BYTES_A_TOKEN * len(piece.ids) + _BYTES_A_PHRASE * len(piece.counts)
        self.held += 0 if piece.documents is None else 2 * piece.documents.nbytes


def _with_pairs(phrases: Symbols) -> Symbols:
    """Without the phrases that are one token already."""
    lengths = np.diff(phrases.offsets)
    kept = lengths > 1
    ids = phrases.ids[np.repeat(kept, lengths)].astype(np.min_scalar_type(len(phrases.alphabet)))
    counts = phrases.counts[kept]
    documents = None if phrases.documents is None else phrases.documents.filter(kept)
    offsets = _offsets(lengths[kept])
    return Symbols(phrases.alphabet, ids, offsets, counts, counts, documents=documents)


def _joined(pieces: Sequence[Symbols]) -> Symbols:
    documents = [piece.documents for piece in pieces if piece.documents is not None]
    return Symbols(
        pieces[0].alphabet,
        np.concatenate([piece.ids for piece in pieces]),
        _offsets(np.concatenate([np.diff(piece.offsets) for piece in pieces])),
        np.concatenate([piece.counts for piece in pieces]),
        np.concatenate([piece.real_counts for piece in pieces]),
        documents=pa.concat_arrays(documents) if documents else None,
    )


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths, dtype=np.int64))
