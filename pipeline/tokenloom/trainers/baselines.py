"""Whole words, characters and bytes: what subwords are to be measured against."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.trainers.method import Memory, Method, Request, Vocabulary

if TYPE_CHECKING:
    from tokenloom.counts.words import Words


def train_word(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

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


def train_char(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    """Keep the characters that save most tokens over byte fallback, or without it the commonest."""
    from tokenloom.trainers.symbols import count_symbols, fixed_tokens

    layout, counts = request.layout, count_symbols(words, request.layout)
    fixed = fixed_tokens(request, list(layout.space_mark))

    def rank(char: str) -> tuple[int, int, str]:
        saved = counts[char] * (len(char.encode()) - 1) if layout.byte_fallback else 0
        return -saved, -counts[char], char

    frequent = counts
    if words.real_counts is not None and request.model.min_frequency > 1:
        frequent = count_symbols(replace(words, counts=words.real_counts), layout)
    chosen = [
        char
        for char in sorted(counts, key=rank)
        if frequent[char] >= request.model.min_frequency
        and char not in request.added
        and char != layout.space_mark
    ]
    return Vocabulary([*fixed, *chosen[: request.slots - len(fixed)]])


def train_byte(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    from tokenloom.trainers.symbols import fixed_tokens

    return Vocabulary(fixed_tokens(request, [CHAR_OF_BYTE[byte] for byte in range(256)]))


WORD = Method(
    "word",
    train_word,
    ModelConfig,
    stored_as="WordLevel",
    only_alphabet="chars",
    baseline=True,
    memory=Memory(100, 4),
    loss=lambda keys: "Every word outside the vocabulary becomes the unknown token.",
)
CHAR = Method("char", train_char, ModelConfig, only_alphabet="chars", baseline=True)
BYTE = Method(
    "byte", train_byte, ModelConfig, only_alphabet="bytes", baseline=True, fixed_size=True
)
