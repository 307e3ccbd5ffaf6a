"""SaGe (arXiv 2210.07095): drop the pieces that matter least to predicting their neighbours."""

import re

import numpy as np
import pyarrow as pa

from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.text.byte_level import to_bytes
from tokenloom.text.parts import pieces, word_splitter
from tokenloom.trainers.candidates import Candidates, find_candidates
from tokenloom.trainers.native.greedy import cut_greedily, likelihood_lost
from tokenloom.trainers.native.lattice import Lattice, build_lattice, keep_only
from tokenloom.trainers.native.skipgram import new_vectors, train_epoch
from tokenloom.trainers.request import Request, Vocabulary
from tokenloom.trainers.symbols import to_symbols

DROPPED_A_ROUND = 0.06
ROUNDS_AN_EPOCH = 4


def train_sage(words: Words, request: Request) -> Vocabulary:
    candidates = find_candidates(words, request)
    candidates.lattice = lattice = _running_lattice(candidates, request)
    release_memory()
    vectors, rounds = new_vectors(len(candidates.texts)), 0
    while candidates.surplus:
        if rounds % ROUNDS_AN_EPOCH == 0:
            train_epoch(vectors, *cut_greedily(lattice))
        candidates.drop(likelihood_lost(lattice, vectors, request.threads), DROPPED_A_ROUND)
        rounds += 1
    kept = (candidates.texts[piece] for piece in np.flatnonzero(candidates.alive))
    return Vocabulary([token for token in kept if token not in request.added])


def _running_lattice(candidates: Candidates, request: Request) -> Lattice:
    """Its texts are whole documents, in which no piece spans two pre-tokens."""
    running = request.running_text
    assert running is not None
    documents = sorted(
        (row["hash"], row["copies"] * weight, row["text"])
        for table, weight in running.groups()
        for row in table.to_pylist()
    )
    splitter = word_splitter(running.pipeline.normalizers, request.layout.splits)
    added = re.compile("|".join(map(re.escape, sorted(request.added, key=len)[::-1])) or "(?!)")
    cut = [
        pa.array(
            [to_bytes(word) for part in added.split(text) for word in pieces(splitter, part)],
            pa.large_binary(),
        )
        for *_, text in documents
    ]
    texts = pa.chunked_array(cut, pa.large_binary()).combine_chunks()
    symbols = to_symbols(Words(texts, np.ones(len(texts), np.int64)), request)
    by_word = build_lattice(
        candidates.pieces, symbols.ids, symbols.offsets, symbols.counts, request.threads
    )
    keep_only(by_word, candidates.alive)
    return by_word._replace(
        offsets=symbols.offsets[np.cumsum([0, *map(len, cut)])],
        counts=np.array([weight for _, weight, _ in documents], np.int64),
    )
