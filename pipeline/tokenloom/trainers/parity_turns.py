"""The merge loop of `parity_bpe`: which group's turn it is, and what its text then costs."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from tokenloom.corpus.batches import lengths_of
from tokenloom.counts.words import Words
from tokenloom.errors import UserError
from tokenloom.trainers.limited_merges import Allows, Pair
from tokenloom.trainers.merges import alphabet_for, merged_vocabulary
from tokenloom.trainers.method import Request, Vocabulary
from tokenloom.trainers.native.by_group import MAX_GROUPED_CELLS, GroupedMerges
from tokenloom.trainers.parity_bpe import ParityKeys
from tokenloom.trainers.symbols import Symbols, in_alphabet


def merge_in_turns(words: Words, request: Request[ParityKeys]) -> Vocabulary:
    symbols, names = alphabet_for(words, request), list(request.shares)
    parallel = {names.index(name): each for name, each in request.parallel.items()}
    encoded = [in_alphabet(symbols.alphabet, each, request.layout) for each in parallel.values()]
    # A character outside the alphabet takes a token for each byte, whatever is merged.
    sizes = np.array([len(symbol.encode()) for symbol in symbols.alphabet])
    outside = [
        0 if request.layout.on_bytes else _in_bytes(each, its, sizes)
        for each, its in zip(parallel.values(), encoded, strict=True)
    ]

    def learn(merges: int, min_frequency: int, allows: Allows | None) -> Iterator[Pair]:
        loop = _loop(symbols, encoded, request, merges, min_frequency, allows)
        return islice(_in_turns(loop, request, list(parallel), np.array(outside)), merges)

    return merged_vocabulary(symbols, request, learn)


def _in_bytes(words: Words, encoded: Symbols, sizes: np.ndarray) -> int:
    weights = np.repeat(encoded.counts, np.diff(encoded.offsets))
    return int(lengths_of(words.texts) @ words.counts - sizes[encoded.ids] @ weights)


def _loop(
    symbols: Symbols,
    parallel: list[Symbols],
    request: Request[ParityKeys],
    merges: int,
    min_frequency: int,
    allows: Allows | None,
) -> GroupedMerges:
    """The parallel texts are further groups, after those of the corpus."""
    trained = len(request.shares)
    parts = [
        symbols,
        *(
            replace(each, groups=np.full(len(each.counts), group))
            for group, each in enumerate(parallel, trained)
        ),
    ]
    if sum(len(part.ids) + len(part.counts) for part in parts) > MAX_GROUPED_CELLS:
        raise UserError("The corpus has too many words for parity_bpe. Set memory=24GB or less.")
    counts = np.concatenate([part.counts for part in parts])
    groups = np.concatenate([np.asarray(part.groups) for part in parts])
    order = np.lexsort((counts, groups))
    lists = [pa.LargeListArray.from_arrays(part.offsets, part.ids) for part in parts]
    words = pa.concat_arrays(lists).take(order)
    return GroupedMerges(
        words.values.to_numpy(),
        words.offsets.to_numpy(),
        counts[order],
        groups[order],
        all_groups=trained + len(parallel),
        trained=trained,
        alphabet_size=len(symbols.alphabet),
        merges=merges,
        min_frequency=min_frequency,
        max_token_length=request.model.max_token_length or MAX_GROUPED_CELLS,
        pooled=request.model.pooled_merges > 0,
        allows=allows,
    )


def _in_turns(
    loop: GroupedMerges, request: Request[ParityKeys], translated: list[int], outside: np.ndarray
) -> Iterator[tuple[int, int]]:
    model, names = request.model, list(request.shares)
    trained, made = len(names), 0
    while made < model.pooled_merges and loop.best_count(trained):
        yield loop.merge_best(trained)
        made += 1
    loop.end_pooling()

    rivals = translated or [index for index, name in enumerate(names) if name in model.ratios]
    ratios = np.array([model.ratios.get(names[group], 1.0) for group in rivals])
    others = {
        group: request.shares[names[group]] for group in range(trained) if group not in rivals
    }
    turns, recent = dict.fromkeys(others, 0), deque[int](maxlen=model.window)
    most_turns = model.window_alpha * model.window / len(rivals)
    # A pair seen once teaches nothing, so a group that has only those waits until all do.
    for least in (2, 1):
        spent: set[int] = set()
        while True:
            if translated:
                costs = loop.tokens[trained:] + outside
            else:
                costs = ratios * loop.tokens[rivals] / np.maximum(loop.symbols[rivals], 1)
            worst_first = [rivals[at] for at in np.argsort(-costs, kind="stable").tolist()]
            worst_first.sort(key=lambda group: recent.count(group) > most_turns)
            step = made - model.pooled_merges + 1
            due = [group for group, share in others.items() if turns[group] + 1 <= share * step]
            for group in (*due, *worst_first, *sorted(others, key=turns.__getitem__)):
                if group not in spent and loop.best_count(group) >= least:
                    break
                spent.add(group)
            else:
                break
            yield loop.merge_best(group)
            if group in others:
                turns[group] += 1
            else:
                recent.append(group)
            made += 1
            request.report(made)
