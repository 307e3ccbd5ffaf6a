"""Continue a vocabulary: join the commonest pairs of its tokens, and add the symbols it lacks."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping

from tokenloom.tokenizer.growth import GrowingVocabulary
from tokenloom.trainers.native.guided import guided_merges
from tokenloom.trainers.symbols import Symbols

# A symbol that the base can't spell is lost text, and counts as so many tokens saved.
_LOST_SYMBOL = 100


def grow(
    growth: GrowingVocabulary,
    words: Symbols,
    *,
    unknown: Mapping[str, int],
    merges: int,
    wanted: Callable[[str], bool],
) -> Iterator[str]:
    """Add a token at each step, the one that saves most first.

    The alphabet of `words` is the old vocabulary and the `unknown` symbols, with their counts.
    """

    def saving(symbol: str) -> int:
        # At least its count, so a symbol comes before each merge that needs it.
        each = max(len(growth.data(symbol)) - 1, 1) if growth.falls_back else _LOST_SYMBOL
        return unknown[symbol] * each

    candidates = [symbol for symbol in unknown if wanted(symbol) and growth.can_add(symbol)]
    waiting = deque(sorted(candidates, key=saving, reverse=True))
    barred, tokens = unknown.keys() - candidates, list(words.alphabet)

    def allows(left: int, right: int) -> bool:
        pair = tokens[left], tokens[right]
        token = growth.joined(pair)
        return barred.isdisjoint(pair) and wanted(token) and growth.can_add(token)

    table = words.ids, words.offsets, words.counts
    chosen = guided_merges(*table, alphabet_size=len(tokens), merges=merges, allows=allows)
    for left, right, count in chosen:
        while waiting and saving(waiting[0]) >= count:
            yield growth.add_symbol(waiting.popleft())
        tokens.append(growth.join([tokens[left], tokens[right]]))
        yield tokens[-1]
    yield from map(growth.add_symbol, waiting)
