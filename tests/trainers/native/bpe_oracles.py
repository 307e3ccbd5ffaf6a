"""Two references for the merge loop, and the loop itself behind the same plain signature."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tokenloom.trainers.native.learn import learn_merges

FIRST_LETTER = 0x10000  # ids become code points from here on, which keeps their order


def arrays(table, dtype=np.int32):
    """A list of (word, count) as the three arrays of `learn_merges`."""
    symbols = np.array([symbol for word, _ in table for symbol in word], dtype)
    offsets = np.cumsum([0, *(len(word) for word, _ in table)], dtype=np.int64)
    return symbols, offsets, np.array([count for _, count in table], np.int64)


def native(table, *, alphabet_size, **options):
    dtype = np.uint8 if alphabet_size <= 256 else np.int32
    learned = learn_merges(*arrays(table, dtype), alphabet_size=alphabet_size, **options)
    return [tuple(pair) for pair in learned.tolist()]


def naive(table, *, alphabet_size, merges, min_frequency=0, max_token_length=None):
    """Count every pair anew for each merge."""
    lengths, learned = [1] * alphabet_size, []
    while len(learned) < merges:
        totals = Counter()
        for word, count in table:
            for left, right in pairwise(word):
                if max_token_length is None or lengths[left] + lengths[right] <= max_token_length:
                    totals[left, right] += count
        best = min(totals, key=lambda pair: (-totals[pair], pair), default=None)
        if best is None or totals[best] < min_frequency:
            break
        table = [(_replace(word, best, len(lengths)), count) for word, count in table]
        lengths.append(lengths[best[0]] + lengths[best[1]])
        learned.append(best)
    return learned


def _replace(word, pair, token):
    merged = []
    for symbol in word:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] = token
        else:
            merged.append(symbol)
    return merged


def stock(table, *, alphabet_size, merges, min_frequency=0, max_token_length=None):
    """Replay the table to the trainer of `tokenizers`."""
    letters = sorted({symbol for word, _ in table for symbol in word})
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
    trainer = trainers.BpeTrainer(
        vocab_size=len(letters) + merges,
        min_frequency=min_frequency,
        show_progress=False,
        **({} if max_token_length is None else {"max_token_length": max_token_length + 1}),
    )
    lines = ((_spell(word) + " ") * count for word, count in table)
    tokenizer.train_from_iterator(lines, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    ids = [*letters, *range(alphabet_size, alphabet_size + merges)]
    return [tuple(ids[model["vocab"][part]] for part in pair) for pair in model["merges"]]


def _spell(word):
    return "".join(chr(FIRST_LETTER + symbol) for symbol in word)
