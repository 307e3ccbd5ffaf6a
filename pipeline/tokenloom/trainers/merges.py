"""Learn BPE merges by either engine, and choose the characters that they start from."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from tokenloom.config.schema import ModelConfig
from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.trainers import replay
from tokenloom.trainers.limited_merges import Allows, Pair, frequent_merges, limited_merges
from tokenloom.trainers.method import Request, Vocabulary, fill_slots
from tokenloom.trainers.symbols import Symbols, covering, fixed_tokens, in_alphabet, to_symbols


def learn_bpe(symbols: Symbols, request: Request[ModelConfig]) -> Vocabulary:
    return merged_vocabulary(symbols, request, partial(learn_pairs, symbols, request))


def alphabet_for(words: Words, request: Request[ModelConfig]) -> Symbols:
    # A decoder turns ▁ into a space only where it is a token, not where it is three bytes.
    needed = request.layout.space_mark
    if request.model.character_coverage == "auto":
        slots = request.slots - len(fixed_tokens(request, []))
        everything = to_symbols(words, covering(request, 1), needed)
        chosen = best_characters(everything, slots, needed, request.model.max_token_length)
        del everything
        symbols = in_alphabet(sorted(chosen), words, request.layout)
    else:
        symbols = to_symbols(words, request, needed)
    release_memory()
    return symbols


def merged_vocabulary(
    symbols: Symbols,
    request: Request[ModelConfig],
    learn: Callable[[int, int, Allows | None], Iterable[Pair]],
) -> Vocabulary:
    """Fill the slots by `learn(merges, min_frequency, allows)`, a loop for `limited_merges`."""
    fixed = fixed_tokens(request, symbols.alphabet)
    prefix = len(request.layout.continuation_prefix)
    least = least_count(symbols, request.model)

    def attempt(size: int) -> tuple[Vocabulary, bool]:
        pairs = limited_merges(
            symbols, size - len(fixed), request.limits, lambda n, allows: learn(n, least, allows)
        )
        release_memory()
        often = frequent_merges(pairs, symbols, request.model.min_frequency - least)
        texts, tokens, merges = list(symbols.alphabet), dict.fromkeys(fixed), []
        for (left, right), frequent in zip(pairs, often, strict=True):
            texts.append(texts[left] + texts[right][prefix:])
            if frequent and len(tokens) < request.slots:
                merges.append((texts[left], texts[right]))
                if texts[-1] not in request.added:
                    tokens[texts[-1]] = None
        return Vocabulary(list(tokens), merges), len(pairs) == size - len(fixed)

    spare = request.slots // 4 if _filters(symbols, request) else 0
    return fill_slots(request.slots, attempt, spare=spare)


def least_count(symbols: Symbols, keys: ModelConfig) -> int:
    """The count under which a loop needn't look at a pair. Scaled counts don't tell."""
    return max(keys.min_frequency, keys.min_documents) if symbols.real_counts is None else 0


def _filters(symbols: Symbols, request: Request[ModelConfig]) -> bool:
    """Scaled counts can't tell the engine which pairs are really rare, so that is done after."""
    return symbols.real_counts is not None and request.model.min_frequency > 1


def learn_pairs(
    symbols: Symbols, request: Request[ModelConfig], merges: int, least: int, allows: Allows | None
) -> Iterable[Pair]:
    limit = request.model.max_token_length
    if request.engine == "tokenizers":
        assert not allows, "tokenizers can't be told to pass over a pair"
        return replay.learn_merges(
            symbols, merges=merges, min_frequency=least, max_token_length=limit
        )
    from tokenloom.trainers.native.learn import guided_merges, learn_merges

    table, size = (symbols.ids, symbols.offsets, symbols.counts), len(symbols.alphabet)
    if allows:
        chosen = guided_merges(
            *table,
            alphabet_size=size,
            merges=merges,
            allows=allows,
            min_frequency=least,
            max_token_length=limit,
        )
        return ((left, right) for left, right, _ in chosen)
    pairs = learn_merges(
        *table,
        alphabet_size=size,
        merges=merges,
        min_frequency=least,
        max_token_length=limit,
        threads=request.threads,
        on_progress=request.report,
    )
    return [(left, right) for left, right in pairs.tolist()]


def best_characters(symbols: Symbols, slots: int, needed: str, longest: int | None) -> str:
    """The characters that, with the first merges in the other slots, save the most tokens.

    `symbols` has every character. One that is left out takes a token for each of its bytes.
    """
    from tokenloom.trainers.native.learn import guided_merges

    alphabet = symbols.alphabet
    counts = np.bincount(
        symbols.ids, np.repeat(symbols.counts, np.diff(symbols.offsets)), len(alphabet)
    )
    savings = counts * [len(char.encode()) - 1 for char in alphabet]
    lengths = [1] * len(alphabet)
    # The merge that first needs each character.
    needed_from = np.array([-1 if char in needed else slots for char in alphabet])
    saved = [0]
    for left, right, count in guided_merges(
        symbols.ids,
        symbols.offsets,
        symbols.counts,
        alphabet_size=len(alphabet),
        merges=slots,
        allows=lambda left, right: not longest or lengths[left] + lengths[right] <= longest,
    ):
        for part in (left, right):
            if part < len(alphabet):
                needed_from[part] = min(needed_from[part], len(saved) - 1)
        lengths.append(lengths[left] + lengths[right])
        saved.append(saved[-1] + count)

    best_first = np.lexsort((-counts, -savings))
    savings, needed_from = savings[best_first], needed_from[best_first]

    def kept(merges: int) -> np.ndarray:
        forced = needed_from < merges
        return forced | (np.cumsum(~forced) <= slots - merges - np.count_nonzero(forced))

    every = np.arange(len(saved))
    fitting = every[every + np.searchsorted(np.sort(needed_from), every) <= slots].tolist() or [0]
    # With fewer merges than this, slots would stay empty.
    tried = fitting[min(max(slots - len(alphabet), 0), len(fitting) - 1) :]
    merges = max(tried, key=lambda merges: saved[merges] + savings[kept(merges)].sum())
    return "".join(alphabet[symbol] for symbol in best_first[kept(merges)])
