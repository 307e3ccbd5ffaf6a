"""SuperBPE (arXiv 2503.13423): BPE within words, and then across them on running text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tokenloom.counts.counter import Counting
from tokenloom.counts.words import Words
from tokenloom.runtime.budget import release_memory
from tokenloom.text.byte_level import to_bytes
from tokenloom.text.parts import METASPACE
from tokenloom.text.superwords import loosened
from tokenloom.trainers import replay
from tokenloom.trainers.bpe import alphabet_for, learn_pairs, merged_vocabulary
from tokenloom.trainers.native.guided import guided_merges
from tokenloom.trainers.request import Request, Vocabulary
from tokenloom.trainers.respell import respell
from tokenloom.trainers.symbols import Symbols, fixed_tokens, spelt_in

MOST_WORDS = 4


def train_superbpe(words: Words, request: Request) -> Vocabulary:
    symbols = alphabet_for(words, request)
    fixed = len(fixed_tokens(request, symbols.alphabet))
    within = replace(request, slots=max(int(request.model.transition * request.slots), fixed))
    subwords = merged_vocabulary(symbols, within, partial(learn_pairs, symbols, within))
    lines = _in_subwords(symbols.alphabet, subwords.merges, request)
    release_memory()

    # The lines are weighted, so rare pairs are left to the filter on their real counts.
    superwords = merged_vocabulary(
        lines, request, lambda merges, _: list(_across_words(lines, request, merges))
    )
    return Vocabulary(superwords.tokens, subwords.merges + superwords.merges)


def _in_subwords(alphabet: list[str], merges: list[tuple[str, str]], request: Request) -> Symbols:
    """The running text as the finished tokenizer will cut it, when it has made these merges."""
    running = request.running_text
    assert running is not None
    counting = Counting(loosened(running.pipeline), tuple(request.added), native=False)
    lines = spelt_in(alphabet, respell(running.count(counting), request.layout, ()), request.layout)
    tokens = list(dict.fromkeys([*alphabet, *(left + right for left, right in merges)]))
    number = {token: index for index, token in enumerate(tokens)}
    model = replay.bpe_model(lines, [(number[left], number[right]) for left, right in merges])
    cut = list(replay.encoded(model, lines))
    ids = np.concatenate([np.empty(0, np.int32), *(ids for _, ids, _ in cut)])
    offsets = np.cumsum(np.concatenate([[0], *(lengths for *_, lengths in cut)]))
    return Symbols(tokens, ids, offsets, lines.counts, lines.real_counts)


def _across_words(lines: Symbols, request: Request, merges: int) -> Iterator[tuple[int, int]]:
    tokens, taken = list(lines.alphabet), {*lines.alphabet, *request.added}
    longest, on_bytes = request.model.max_token_length, request.layout.on_bytes

    def allows(left: int, right: int) -> bool:
        token = tokens[left] + tokens[right]
        data = to_bytes(token) if on_bytes else token.encode()
        if request.layout.writes_metaspace:
            data = data.replace(METASPACE.encode(), b" ")
        # A prompt that ends in a colon must not end inside a token.
        fits = len(data.split()) <= MOST_WORDS and b": " not in data
        return fits and token not in taken and len(token) <= (longest or len(token))

    for left, right, _ in guided_merges(
        lines.ids,
        lines.offsets,
        lines.counts,
        alphabet_size=len(tokens),
        merges=merges,
        allows=allows,
    ):
        tokens.append(tokens[left] + tokens[right])
        taken.add(tokens[-1])
        request.report(len(tokens))
        yield left, right
