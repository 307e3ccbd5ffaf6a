"""Bits per byte under a bigram model, which sees how predictable tokens are as well as how many."""

from collections.abc import Mapping, Sequence

import numpy as np

from tokenloom.corpus.batches import text_array
from tokenloom.measure.evaluation.stats import hash_of
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer

DISCOUNT = 0.75


def bigram_bits_per_byte(
    tokenizer: EvaluatedTokenizer, passages: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """Each group's figure. One model is fitted to half of all passages and scored on the other
    half, and then the halves swap. Empty if there is too little text for two halves."""
    texts = [passage for group in passages.values() for passage in group]
    odd = np.array([hash_of(text) % 2 for text in texts], bool)
    if odd.all() or not odd.any():
        return {}
    data = [text.encode() for text in texts]
    encoded = tokenizer.encoder.encode(text_array(data))
    ids, lengths = encoded.ids.astype(np.int64), encoded.lengths
    before = np.roll(ids, 1)
    before[(encoded.ends - lengths)[lengths > 0]] = tokenizer.id_limit  # a passage's start
    pairs, bits = before * tokenizer.id_limit + ids, np.zeros(len(ids))
    for half in (np.repeat(odd, lengths), np.repeat(~odd, lengths)):
        bits[half] = -np.log2(_chances(pairs[~half], pairs[half], tokenizer))
    owners = np.repeat(np.arange(len(passages)), [len(group) for group in passages.values()])
    sums = np.bincount(np.repeat(owners, lengths), bits, len(passages))
    sizes = np.bincount(owners, list(map(len, data)))
    return dict(zip(passages, (sums / sizes).tolist(), strict=True))


def _chances(fitted: np.ndarray, scored: np.ndarray, tokenizer: EvaluatedTokenizer) -> np.ndarray:
    """Interpolated Kneser-Ney, over an even chance for every token."""
    limit, even = tokenizer.id_limit, 1 / len(tokenizer.tokens)
    if not len(fitted):
        return np.full(len(scored), even)
    pairs, counts = np.unique(fitted, return_counts=True)
    # A token's own chance goes by how many different tokens it follows.
    contexts = np.bincount(pairs % limit, minlength=limit)
    spared = DISCOUNT * np.count_nonzero(contexts) * even
    lower = ((np.maximum(contexts - DISCOUNT, 0) + spared) / len(pairs))[scored % limit]

    times = np.bincount(pairs // limit, counts, limit + 1)[scored // limit]
    followers = np.bincount(pairs // limit, minlength=limit + 1)[scored // limit]
    places = np.searchsorted(pairs, scored).clip(max=len(pairs) - 1)
    own = np.where(pairs[places] == scored, counts[places] - DISCOUNT, 0)
    return np.where(times > 0, (own + DISCOUNT * followers * lower) / times.clip(min=1), lower)
