"""Where the methods that prune begin: the alphabet and an oversized BPE, as a lattice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.trainers.limited_merges import limited_merges
from tokenloom.trainers.merges import learn_pairs, least_count
from tokenloom.trainers.method import LONGEST_PIECE, Request, Vocabulary
from tokenloom.trainers.native.lattice import Lattice, build_lattice, keep_only, occurrences
from tokenloom.trainers.symbols import covering, fixed_tokens, spelling_characters, to_symbols


@dataclass
class Candidates:
    """The pieces begin with the alphabet, and go on in the order in which BPE made them."""

    pieces: list[tuple[int, ...]]
    texts: list[str]
    lattice: Lattice
    alive: np.ndarray
    protected: np.ndarray
    in_bytes: np.ndarray
    """The tokens that each symbol takes once it is dropped."""
    room: int
    """How many pieces may stay."""

    @property
    def surplus(self) -> int:
        return max(int(np.count_nonzero(self.alive)) - self.room, 0)

    @property
    def droppable(self) -> np.ndarray:
        return np.flatnonzero(self.alive & ~self.protected)

    def drop(self, worth: np.ndarray, share: float) -> None:
        """Drop the `share` of least worth, or the surplus if that is less. Later ones go first."""
        pieces = self.droppable[::-1]
        number = min(self.surplus, int(share * len(pieces)) + 1)
        self.alive[pieces[np.argsort(worth[pieces], kind="stable")[:number]]] = False
        keep_only(self.lattice, self.alive)


def find_candidates(words: Words, request: Request[ModelConfig], seed_factor: int) -> Candidates:
    """Learn a BPE of `seed_factor` times the slots, and find its pieces in the words."""
    model, needed = request.model, spelling_characters(request)
    chooses_characters = request.layout.byte_fallback and model.character_coverage in (None, "auto")
    symbols = to_symbols(words, covering(request, 1) if chooses_characters else request, needed)
    alphabet = symbols.alphabet
    kept = sorted(set(needed)) if chooses_characters else alphabet
    room = request.slots - len(fixed_tokens(request, kept)) + len(kept)
    longest = model.max_token_length or (None if model.max_token_characters else LONGEST_PIECE)
    seeding = replace(
        request, model=replace(model, max_token_length=longest), report=lambda _: None
    )
    least = least_count(symbols, model)
    pairs = limited_merges(
        symbols,
        seed_factor * request.slots,
        request.limits,
        lambda merges, allows: learn_pairs(symbols, seeding, merges, least, allows),
        rebuilds=False,
    )
    release_memory()
    pieces: list[tuple[int, ...]] = [(symbol,) for symbol in range(len(alphabet))]
    for left, right in pairs:
        pieces.append(pieces[left] + pieces[right])
    pieces = list(dict.fromkeys(pieces))
    texts = ["".join(map(alphabet.__getitem__, piece)) for piece in pieces]
    lattice = build_lattice(pieces, symbols.ids, symbols.offsets, symbols.counts, request.threads)

    alive = np.array([text not in request.added for text in texts])
    if symbols.real_counts is not None and model.min_frequency > 1:
        alive &= occurrences(lattice, symbols.real_counts) >= model.min_frequency
    alive[: len(alphabet)] = True
    keep_only(lattice, alive)
    # An encoder shuns a character that it lacks, so even one byte is no bargain.
    in_bytes = np.array([max(len(char.encode()), 2) for char in alphabet])
    protected = np.fromiter(map(set(kept).__contains__, texts), bool, len(texts))
    return Candidates(pieces, texts, lattice, alive, protected, in_bytes, room)


def scored_vocabulary(scores: Mapping[str, float], request: Request[ModelConfig]) -> Vocabulary:
    """The byte tokens, then the pieces with the best first."""
    best_first = sorted(scores, key=lambda piece: (-scores[piece], piece))
    tokens = (*request.layout.fallback_tokens, *best_first)
    return Vocabulary([t for t in tokens if t not in request.added], scores=dict(scores))
