"""Whole words, characters and bytes: what subwords are to be measured against."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.counts.words import Words
from tokenloom.text.byte_level import CHAR_OF_BYTE
from tokenloom.text.parts import METASPACE
from tokenloom.trainers.request import Request, Vocabulary
from tokenloom.trainers.symbols import count_symbols, fixed_tokens


def train_word(words: Words, request: Request) -> Vocabulary:
    real = words.counts if words.real_counts is None else words.real_counts
    table = pa.table({"word": words.texts, "count": words.counts, "real": real})
    summed = table.group_by("word", use_threads=False).aggregate(
        [("count", "sum"), ("real", "sum")]
    )
    texts, longest = summed["word"].cast(pa.large_string()), request.model.max_token_length
    allowed = summed["real_sum"].to_numpy() >= request.model.min_frequency
    if longest:
        allowed &= np.asarray(pc.utf8_length(texts)) <= longest
    ranked = summed.filter(allowed).sort_by([("count_sum", "descending"), ("word", "ascending")])
    commonest = ranked["word"][: request.slots + len(request.added)].cast(pa.large_string())
    return Vocabulary([w for w in commonest.to_pylist() if w not in request.added][: request.slots])


def train_char(words: Words, request: Request) -> Vocabulary:
    """With byte fallback, those that save most tokens; without, the commonest."""
    layout, counts = request.layout, count_symbols(words, request.layout)
    fixed = fixed_tokens(request, [METASPACE] * layout.writes_metaspace)

    def rank(char: str) -> tuple[int, int, str]:
        saved = counts[char] * (len(char.encode()) - 1) * layout.byte_fallback
        return -saved, -counts[char], char

    frequent = counts
    if words.real_counts is not None and request.model.min_frequency > 1:
        frequent = count_symbols(Words(words.texts, words.real_counts), layout)
    chosen = [
        char
        for char in sorted(counts, key=rank)
        if frequent[char] >= request.model.min_frequency
        and char not in request.added
        and char != METASPACE * layout.writes_metaspace
    ]
    return Vocabulary([*fixed, *chosen[: request.slots - len(fixed)]])


def train_byte(words: Words, request: Request) -> Vocabulary:
    return Vocabulary(fixed_tokens(request, [CHAR_OF_BYTE[byte] for byte in range(256)]))
