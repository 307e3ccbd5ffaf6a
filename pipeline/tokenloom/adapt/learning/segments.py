"""Write counted words as the tokens of a model that has an entry for each of their symbols."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tokenloom.counts.words import Words
from tokenloom.counts.workers import thread_pool
from tokenloom.tokenizer.byte_level import CHAR_OF_BYTE, to_bytes
from tokenloom.tokenizer.layout import Layout
from tokenloom.trainers.native.encode import encode, index_merges
from tokenloom.trainers.symbols import CODE_POINTS, Symbols, ids_of_keys, symbol_keys

_WORDS_AT_ONCE = 10_000
_MAPPED = frozenset(CHAR_OF_BYTE.values())

# Some words' ids end to end, and how many each word has.
_Part = tuple[np.ndarray, np.ndarray]


def segment(words: Words, layout: Layout, model: dict[str, Any], threads: int) -> Symbols:
    """The alphabet is the model's vocabulary. Words that are one token may be left out."""
    entries = model["vocab"]
    listed = isinstance(entries, list)
    tokens = [piece for piece, _ in entries] if listed else sorted(entries, key=entries.get)
    if model.get("ignore_merges"):
        words = _without_entries(words, tokens, on_bytes=layout.on_bytes)
    if model["type"] == "BPE":
        parts = _by_merges(words, layout, model, threads)
    else:
        parts = _by_library(words, layout, model)
    ids, lengths = zip((np.empty(0, np.int32), np.zeros(1, np.int32)), *parts, strict=True)
    offsets = np.cumsum(np.concatenate(lengths), dtype=np.int64)
    return Symbols(tokens, np.concatenate(ids), offsets, words.counts, None)


def _without_entries(words: Words, tokens: Iterable[str], *, on_bytes: bool) -> Words:
    entries = map(to_bytes, filter(_MAPPED.issuperset, tokens)) if on_bytes else tokens
    is_entry = pc.is_in(words.texts, pa.array(list(entries), words.texts.type))
    rows = np.flatnonzero(pc.invert(is_entry))
    return words.with_rows(words.texts.take(rows), rows)


def _by_merges(
    words: Words, layout: Layout, model: dict[str, Any], threads: int
) -> Iterator[_Part]:
    ids, skip = model["vocab"], len(layout.continuation_prefix)
    rows = [(ids[left], ids[right], ids[left + right[skip:]]) for left, right in model["merges"]]
    merges, id_of_key = index_merges(np.array(rows)), ids_of_keys(ids, layout)
    portions = symbol_keys(words, layout)
    with thread_pool(threads) as pool:
        while some := list(islice(portions, 2 * threads)):
            yield from pool.map(lambda each: encode(merges, id_of_key[each[1]], each[2]), some)


def _by_library(words: Words, layout: Layout, model: dict[str, Any]) -> Iterator[_Part]:
    tokenizer = Tokenizer.from_str(json.dumps({"model": model}))
    for _, keys, lengths in symbol_keys(words, layout):
        text = (keys % CODE_POINTS).astype("<u4").tobytes().decode("utf-32-le")
        spelt = (text[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()]))
        while batch := list(islice(spelt, _WORDS_AT_ONCE)):
            encoded = [encoding.ids for encoding in tokenizer.encode_batch_fast(batch)]
            ids = np.fromiter(chain.from_iterable(encoded), np.int32)
            yield ids, np.fromiter(map(len, encoded), np.int32)
