"""BPE, on bytes or characters, by either engine."""

from collections.abc import Callable
from functools import partial

from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.text.parts import METASPACE
from tokenloom.trainers import replay
from tokenloom.trainers.request import Request, Vocabulary, supply
from tokenloom.trainers.symbols import Symbols, covering, fixed_tokens, spelt_in, to_symbols

Pairs = list[tuple[int, int]]


def train_bpe(words: Words, request: Request) -> Vocabulary:
    symbols = alphabet_for(words, request)
    return merged_vocabulary(symbols, request, partial(learn_pairs, symbols, request))


def alphabet_for(words: Words, request: Request) -> Symbols:
    # A decoder turns ▁ into a space only where it is a token, not where it is three bytes.
    needed = METASPACE * request.layout.writes_metaspace
    if request.model.character_coverage == "auto":
        from tokenloom.trainers.characters import best_characters

        slots = request.slots - len(fixed_tokens(request, []))
        everything = to_symbols(words, covering(request, 1), needed)
        chosen = best_characters(everything, slots, needed, request.model.max_token_length)
        del everything
        symbols = spelt_in(sorted(chosen), words, request.layout)
    else:
        symbols = to_symbols(words, request, needed)
    release_memory()
    return symbols


def merged_vocabulary(
    symbols: Symbols, request: Request, learn: Callable[[int, int], Pairs]
) -> Vocabulary:
    """`learn(merges, min_frequency)` gives pairs of ids, where each merge makes the next id."""
    fixed = fixed_tokens(request, symbols.alphabet)
    prefix = len(request.layout.continuation_prefix)
    least = request.model.min_frequency if symbols.real_counts is None else 0

    def attempt(size: int) -> tuple[Vocabulary, bool]:
        pairs = learn(size - len(fixed), least)
        release_memory()
        texts, tokens, merges = list(symbols.alphabet), dict.fromkeys(fixed), []
        for (left, right), frequent in zip(pairs, _frequent(pairs, symbols, request), strict=True):
            texts.append(texts[left] + texts[right][prefix:])
            if frequent and len(tokens) < request.slots:
                merges.append((texts[left], texts[right]))
                if texts[-1] not in request.added:
                    tokens[texts[-1]] = None
        return Vocabulary(list(tokens), merges), len(pairs) == size - len(fixed)

    return supply(request.slots, attempt, spare=request.slots // 4 * _filters(symbols, request))


def _filters(symbols: Symbols, request: Request) -> bool:
    """Scaled counts can't tell the engine which pairs are really rare, so that is done after."""
    return symbols.real_counts is not None and request.model.min_frequency > 1


def learn_pairs(symbols: Symbols, request: Request, merges: int, least: int) -> Pairs:
    limit = request.model.max_token_length
    if request.engine == "tokenizers":
        return replay.learn_merges(
            symbols, merges=merges, min_frequency=least, max_token_length=limit
        )
    from tokenloom.trainers.native import learn_merges

    pairs = learn_merges(
        symbols.ids,
        symbols.offsets,
        symbols.counts,
        alphabet_size=len(symbols.alphabet),
        merges=merges,
        min_frequency=least,
        max_token_length=limit,
        threads=request.threads,
        on_progress=request.report,
    )
    return [(left, right) for left, right in pairs.tolist()]


def _frequent(pairs: Pairs, symbols: Symbols, request: Request) -> list[bool]:
    """Which merges happen `min_frequency` times in the corpus, where counts are scaled.

    A merge happens no more often than those that make its parts, so none of them is left dangling.
    """
    if not _filters(symbols, request):
        return [True] * len(pairs)
    uses = replay.real_uses(replay.bpe_model(symbols, pairs), symbols).tolist()
    first = len(symbols.alphabet)
    for made, (left, right) in reversed(list(enumerate(pairs, first))):
        uses[left] += uses[made]
        uses[right] += uses[made]
    return [times >= request.model.min_frequency for times in uses[first:]]
