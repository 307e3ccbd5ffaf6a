"""BPE, on bytes or characters, by either engine."""

from tokenizers import models

from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.text.parts import METASPACE
from tokenloom.trainers import replay
from tokenloom.trainers.request import Request, Vocabulary, supply
from tokenloom.trainers.symbols import Symbols, fixed_tokens, to_symbols


def train_bpe(words: Words, request: Request) -> Vocabulary:
    # A decoder turns ▁ into a space only where it is a token, not where it is three bytes.
    symbols = to_symbols(words, request, METASPACE * request.layout.writes_metaspace)
    release_memory()
    fixed = fixed_tokens(request, symbols.alphabet)
    prefix = len(request.layout.continuation_prefix)

    def attempt(size: int) -> tuple[Vocabulary, bool]:
        pairs = _learn(symbols, request, size - len(fixed))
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


def _learn(symbols: Symbols, request: Request, merges: int) -> list[tuple[int, int]]:
    limit = request.model.max_token_length
    least = request.model.min_frequency if symbols.real_counts is None else 0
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


def _frequent(pairs: list[tuple[int, int]], symbols: Symbols, request: Request) -> list[bool]:
    """Which merges happen `min_frequency` times in the corpus, where counts are scaled.

    A merge happens no more often than those that make its parts, so none of them is left dangling.
    """
    if not _filters(symbols, request):
        return [True] * len(pairs)
    texts = replay.stand_in_alphabet(symbols)
    for left, right in pairs:
        texts.append(texts[left] + texts[right])
    model = models.BPE(
        {text: index for index, text in enumerate(texts)},
        [(texts[left], texts[right]) for left, right in pairs],
    )
    uses, first = replay.real_uses(model, symbols).tolist(), len(symbols.alphabet)
    for made, (left, right) in reversed(list(enumerate(pairs, first))):
        uses[left] += uses[made]
        uses[right] += uses[made]
    return [times >= request.model.min_frequency for times in uses[first:]]
