"""SaGe (arXiv 2210.07095): drop the pieces that matter least to predicting their neighbours."""

import re
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.runtime.budget import MB, release_memory
from tokenloom.tokenizer.byte_level import to_bytes
from tokenloom.tokenizer.steps import pretokens, word_splitter
from tokenloom.trainers.method import Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words
    from tokenloom.trainers.candidates import Candidates
    from tokenloom.trainers.native.lattice import Lattice


DROPPED_A_ROUND = 0.06
ROUNDS_AN_EPOCH = 4


def train_sage(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    from tokenloom.trainers.candidates import find_candidates
    from tokenloom.trainers.native.skipgram import (
        cut_greedily,
        likelihood_lost,
        new_vectors,
        train_epoch,
    )

    candidates = find_candidates(words, request, SAGE.seed_factor)
    candidates.lattice = lattice = _running_lattice(candidates, request)
    release_memory()
    vectors, rounds = new_vectors(len(candidates.texts)), 0
    while candidates.surplus:
        if rounds % ROUNDS_AN_EPOCH == 0:
            train_epoch(vectors, *cut_greedily(lattice))
        candidates.drop(likelihood_lost(lattice, vectors, request.threads), DROPPED_A_ROUND)
        rounds += 1
    kept = (candidates.texts[piece] for piece in candidates.alive.nonzero()[0])
    return Vocabulary([token for token in kept if token not in request.added])


def _running_lattice(candidates: "Candidates", request: Request[ModelConfig]) -> "Lattice":
    """The candidates' places in whole documents. No piece spans two pre-tokens."""
    import numpy as np
    import pyarrow as pa

    from tokenloom.counts.words import Words
    from tokenloom.trainers.native.lattice import build_lattice, keep_only
    from tokenloom.trainers.symbols import to_symbols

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
            [to_bytes(word) for part in added.split(text) for word in pretokens(splitter, part)],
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


SAGE: Method[ModelConfig] = Method(
    "sage",
    train_sage,
    ModelConfig,
    stored_as="WordPiece",
    only_alphabet="bytes",
    running_text=16 * MB,
    seed_factor=2,
    caveats=("tokenizers 1.0 can't load SaGe, which is a WordPiece on bytes.",),
)
