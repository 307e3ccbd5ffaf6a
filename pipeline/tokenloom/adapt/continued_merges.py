"""Continue a vocabulary: encode the corpus's words with it, then join the commonest pairs.

This imports Numba.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.adapt.word_ids import encode_words
from tokenloom.counts.words import Words
from tokenloom.counts.workers import thread_pool
from tokenloom.encode.merges import apply_merges, index_merges
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.byte_level import is_mapped, to_bytes
from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.tokenizer.layout import Layout
from tokenloom.tokenizer.model import Model
from tokenloom.trainers.limited_merges import Allows, Pair, limited_merges
from tokenloom.trainers.limits import Limits
from tokenloom.trainers.native.learn import guided_merges
from tokenloom.trainers.symbols import Symbols, ids_of_keys, symbol_keys, written_as

# Some words' ids end to end, and how many each word has.
_Part = tuple[np.ndarray, np.ndarray]
# A symbol that the base can't encode is lost text, and counts as this many tokens saved.
_LOST_SYMBOL = 100


def segment(words: Words, layout: Layout, model: Model, threads: int) -> Symbols:
    """Encode the words with a model that has all their symbols. One-token words may be left out."""
    tokens = [token for token, _ in sorted(model.entries, key=lambda entry: entry[1])]
    if model.ignore_merges:
        words = _without_entries(words, tokens, on_bytes=layout.on_bytes)
    if model.kind == "BPE":
        parts = _by_merges(words, layout, model, threads)
    else:
        encoded = encode_words(model, words, on_bytes=layout.on_bytes)
        parts = ((each.ids.astype(np.int32), each.lengths.astype(np.int32)) for _, each in encoded)
    ids, lengths = zip((np.empty(0, np.int32), np.zeros(1, np.int32)), *parts, strict=True)
    offsets = np.cumsum(np.concatenate(lengths), dtype=np.int64)
    return written_as(tokens, np.concatenate(ids), offsets, words)


def grow(
    growth: GrowingVocabulary,
    words: Symbols,
    *,
    unknown: Mapping[str, int],
    merges: int,
    wanted: Callable[[str], bool],
    limits: Limits,
    report: Report,
) -> Iterator[str]:
    """Add a token at each step, the one that saves most first.

    The alphabet of `words` is the old vocabulary and the `unknown` symbols, with their counts.
    """

    def saving(symbol: str) -> int:
        # At least its count, so a symbol comes before each merge that needs it.
        each = max(len(growth.bytes_of(symbol)) - 1, 1) if growth.falls_back else _LOST_SYMBOL
        return unknown[symbol] * each

    candidates = [symbol for symbol in unknown if wanted(symbol) and growth.can_add(symbol)]
    waiting = deque(sorted(candidates, key=saving, reverse=True))
    barred, counts = unknown.keys() - candidates, dict[str, int]()

    def learn(most: int, within_limits: Allows | None) -> Iterator[Pair]:
        tokens = list(words.alphabet)
        counts.clear()

        def allows(left: int, right: int) -> bool:
            pair = tokens[left], tokens[right]
            token = growth.joined(pair)
            new = token not in counts and growth.can_add(token)
            fits = new and barred.isdisjoint(pair) and wanted(token)
            return fits and (not within_limits or within_limits(left, right))

        table = words.ids, words.offsets, words.counts
        chosen = guided_merges(*table, alphabet_size=len(tokens), merges=most, allows=allows)
        for left, right, count in chosen:
            tokens.append(growth.joined([tokens[left], tokens[right]]))
            counts[tokens[-1]] = count
            report(min(len(counts), merges))
            yield left, right

    pairs = limited_merges(words, merges, limits, learn, min_frequency=limits.keys.min_frequency)
    tokens = list(words.alphabet)
    for left, right in pairs:
        while (
            waiting and saving(waiting[0]) >= counts[growth.joined([tokens[left], tokens[right]])]
        ):
            yield growth.add_symbol(waiting.popleft())
        tokens.append(growth.join([tokens[left], tokens[right]]))
        yield tokens[-1]
    yield from map(growth.add_symbol, waiting)


def _without_entries(words: Words, tokens: Iterable[str], *, on_bytes: bool) -> Words:
    entries = map(to_bytes, filter(is_mapped, tokens)) if on_bytes else tokens
    is_entry = pc.is_in(words.texts, pa.array(list(entries), words.texts.type))
    rows = np.flatnonzero(pc.invert(is_entry))
    return words.with_rows(words.texts.take(rows), rows)


def _by_merges(words: Words, layout: Layout, model: Model, threads: int) -> Iterator[_Part]:
    ids, skip = model.vocabulary, len(layout.continuation_prefix)
    rows = [(ids[left], ids[right], ids[left + right[skip:]]) for left, right in model.merges]
    merges, id_of_key = index_merges(np.array(rows)), ids_of_keys(ids, layout)
    portions = symbol_keys(words, layout)
    with thread_pool(threads) as pool:
        while some := list(islice(portions, 2 * threads)):
            yield from pool.map(
                lambda each: apply_merges(merges, id_of_key[each[1]], each[2]), some
            )
