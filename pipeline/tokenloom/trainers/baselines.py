"""Whole words, characters and bytes: what subwords are to be measured against."""

from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

from tokenloom.config.schema import ModelConfig
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE
from tokenloom.trainers.method import Memory, Method, Request, Vocabulary

if TYPE_CHECKING:
    import pyarrow as pa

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
    chosen: list[str] = []
    for start in range(0, len(ranked), step := request.slots + len(request.added)):
        some = ranked["word"][start : start + step].combine_chunks()
        spelled = some.cast(pa.large_string()).to_pylist()
        wanted = np.array(request.limits.allowed(spelled)) & _widespread(some, words, request)
        chosen += [w for w in compress(spelled, wanted) if w not in request.added]
        if len(chosen) >= request.slots:
            break
    return Vocabulary(chosen[: request.slots])


def _widespread(some: "pa.Array", words: "Words", request: Request[ModelConfig]) -> list[bool]:
    """Which of some distinct words are in `min_documents` documents."""
    import pyarrow.compute as pc

    if words.documents is None:
        return [True] * len(some)
    from tokenloom.counts.by_document import documents_of

    places, least = pc.index_in(words.texts, some), request.model.min_documents
    encoded = (
        slice(None),
        places.drop_null().to_numpy(),
        pc.is_valid(places).cast("int8").to_numpy(),
    )
    return [
        len(each) >= least for each in documents_of([encoded], words.documents, len(some), least)
    ]


def train_char(words: "Words", request: Request[ModelConfig]) -> Vocabulary:
    """Keep the characters that save most tokens over byte fallback, or without it the commonest."""
    import numpy as np

    from tokenloom.trainers.symbols import count_symbols, fixed_tokens, unwanted_characters

    layout, counts = request.layout, count_symbols(words, request.layout)
    fixed = fixed_tokens(request, list(layout.space_mark))

    def rank(char: str) -> tuple[int, int, str]:
        saved = counts[char] * (len(char.encode()) - 1) if layout.byte_fallback else 0
        return -saved, -counts[char], char

    points = np.array(sorted(map(ord, counts)), int)
    unwanted = set(map(chr, unwanted_characters(words, points, request.limits)))
    frequent = counts
    if words.real_counts is not None and request.model.min_frequency > 1:
        frequent = count_symbols(replace(words, counts=words.real_counts), layout)
    chosen = [
        char
        for char in sorted(counts, key=rank)
        if frequent[char] >= request.model.min_frequency
        and char not in request.added
        and char not in unwanted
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
