"""How often a tokenizer gives each token for a table of words."""

from itertools import chain, pairwise
from typing import Any

import numpy as np

from tokenloom.counts.words import Words
from tokenloom.tokenizer.legacy import maps_bytes
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.steps import BYTE_LEVEL

_WORDS_A_SEQUENCE, _WORDS_AT_ONCE = 1000, 100_000


def token_counts(base: Pretrained, words: Words) -> dict[int, int]:
    """The tokens that occur. The words are normalized and split already, so only the model runs."""
    bare: dict[str, Any] = {
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": BYTE_LEVEL if maps_bytes(base.spec) else None,
        "post_processor": None,
    }
    spec = base.spec | bare
    if spec["model"].get("dropout"):
        spec["model"] = spec["model"] | {"dropout": None}
    tokenizer = spec.backend()
    totals = np.zeros(base.size, np.int64)
    order = np.argsort(words.counts, kind="stable")
    for start in range(0, len(order), _WORDS_AT_ONCE):
        rows = order[start : start + _WORDS_AT_ONCE]
        counts = words.counts[rows]
        texts = [word.decode(errors="ignore") for word in words.texts.take(rows).to_pylist()]
        # Words of one count share a sequence, which saves an Encoding for each.
        changes = (np.flatnonzero(np.diff(counts)) + 1).tolist()
        cuts = sorted({*changes, *range(0, len(rows), _WORDS_A_SEQUENCE), len(rows)})
        encodings = tokenizer.encode_batch_fast(
            [texts[begin:end] for begin, end in pairwise(cuts)], is_pretokenized=True
        )
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)
        np.add.at(totals, ids, np.repeat(counts[cuts[:-1]], list(map(len, encodings))))
    used = np.flatnonzero(totals)
    return dict(zip(used.tolist(), totals[used].tolist(), strict=True))
