"""Shuffles all the documents of a corpus in little memory, by sorting them by a random key.

They are dealt into piles on disk by the key's first bits, and each pile is then sorted alone.
"""

import os
import shutil
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.counts.table import splitmix
from tokenloom.encode.shards.stream import Position, Step
from tokenloom.encode.shards.tokens import Tokens, read_tokens, write_tokens
from tokenloom.runtime.budget import MB
from tokenloom.runtime.manifest import Json

_BITS = 6
_PILES = 1 << _BITS
_SORTED_BYTES = 64 * MB


class Piles:
    """The first stage. `state` is what an earlier one had when it was last saved, or empty."""

    def __init__(self, folder: Path, seed: int, state: Json) -> None:
        self._folder, self._seed = folder, np.uint64(xxh3_64_intdigest(str(seed).encode()))
        self._documents = state.get("documents", 0)
        folder.mkdir(exist_ok=True)
        for pile, size in zip(_piles(folder), state.get("sizes", [0] * _PILES), strict=True):
            pile.touch()
            os.truncate(pile, size)

    def add(self, tokens: Tokens) -> None:
        rows = tokens.rows.copy()
        numbers = self._documents + np.cumsum(rows["closes"]) - rows["closes"]
        rows["key"] = splitmix(splitmix(numbers.astype(np.uint64)) ^ self._seed)
        self._documents += int(rows["closes"].sum())
        _deal(replace(tokens, rows=rows), self._folder, 64 - _BITS)

    def save(self) -> tuple[Json, list[Path]]:
        """Its state, and the files that must be on the disk before that is."""
        piles = _piles(self._folder)
        return {"documents": self._documents, "sizes": [p.stat().st_size for p in piles]}, piles


def in_shuffled_order(folder: Path, start: Position, scratch: Path) -> Generator[Step, None, None]:
    """The second stage. A position counts piles, and the batches of one."""
    for index, pile in islice(enumerate(_piles(folder)), start[0], None):
        batches = enumerate(_sorted(pile, scratch), 1)
        for done, tokens in islice(batches, start[1] if index == start[0] else 0, None):
            yield Step(tokens, (index, done))


def discard_piles(folder: Path, before: int) -> None:
    for pile in _piles(folder)[:before]:
        pile.unlink(missing_ok=True)


def _piles(folder: Path) -> list[Path]:
    return [folder / str(index) for index in range(_PILES)]


def _deal(tokens: Tokens, folder: Path, shift: int) -> None:
    numbers = tokens.rows["key"] >> np.uint64(shift) & np.uint64(_PILES - 1)
    order = np.argsort(numbers, kind="stable")
    tokens, bounds = tokens.take(order), numbers[order].searchsorted(range(_PILES + 1))
    edges = tokens.edges[bounds]
    for number in np.flatnonzero(np.diff(bounds)):
        own, rows = slice(*edges[number : number + 2]), slice(*bounds[number : number + 2])
        with (folder / str(number)).open("ab") as file:
            write_tokens(file, Tokens(tokens.rows[rows], tokens.ids[own], tokens.mask[own]), {})


def _sorted(pile: Path, scratch: Path) -> Iterator[Tokens]:
    """The pieces of a document share a key, and keep their order."""
    if pile.stat().st_size <= _SORTED_BYTES:
        if batches := [tokens for tokens, _ in read_tokens(pile)]:
            whole = Tokens.joined(batches)
            batches.clear()
            yield whole.take(np.argsort(whole.rows["key"], kind="stable"))
        return
    keys = {key for tokens, _ in read_tokens(pile) for key in _extremes(tokens)}
    if len(keys) == 1:  # one long document
        yield from (tokens for tokens, _ in read_tokens(pile))
        return
    shift = max((min(keys) ^ max(keys)).bit_length() - _BITS, 0)
    folder = scratch / f"piles-{shift}"
    folder.mkdir()
    for tokens in _gathered(pile):
        _deal(tokens, folder, shift)
    for smaller in filter(Path.exists, _piles(folder)):
        yield from _sorted(smaller, scratch)
    shutil.rmtree(folder)


def _extremes(tokens: Tokens) -> tuple[int, int]:
    return int(tokens.rows["key"].min()), int(tokens.rows["key"].max())


def _gathered(pile: Path) -> Iterator[Tokens]:
    """Large batches, since dealing one costs a write for each pile."""
    waiting, size = [], 0
    for tokens, _ in read_tokens(pile):
        waiting.append(tokens)
        if (size := size + tokens.ids.nbytes) >= _SORTED_BYTES // 4:
            yield Tokens.joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield Tokens.joined(waiting)
