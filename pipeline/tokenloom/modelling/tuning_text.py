"""Turn documents into batches to tune on, and into passages to measure on."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenloom.tokenizer.loading import LoadedTokenizer

TRAINING_BYTES = 64_000_000
MEASURED_BYTES = 24_000
PASSAGE_BYTES = 1_000


class DocumentEncoder:
    def __init__(self, tokenizer: LoadedTokenizer) -> None:
        self._backend = tokenizer.spec.backend()
        self._backend.encode_special_tokens = True  # in a document they are only text
        roles = [tokenizer.roles.get(role) for role in ("eos_token", "bos_token")]
        ids = (self._backend.token_to_id(token) for token in dict.fromkeys(roles) if token)
        self.between: list[int] = [index for index in ids if index is not None]
        """What separates two documents."""
        self.start: int = (self.between or self(["\n"])[0] or [0])[-1]
        """What precedes a text. Many models go astray without their usual first token."""

    def __call__(self, texts: list[str]) -> list[list[int]]:
        encoded = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [each.ids for each in encoded]


@dataclass(frozen=True)
class Blocks:
    """The text as rows of equal length, each led by the start token."""

    ids: NDArray[np.int32]
    chances: NDArray[np.float64]
    """Each row's chance of being drawn, as a running sum."""
    weights: NDArray[np.float32]
    """The weight of each row's loss."""

    def draw(self, count: int, *seed: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        drawn = np.searchsorted(self.chances, np.random.default_rng(seed).random(count))
        return self.ids[drawn], self.weights[drawn]


def cut_blocks(
    texts: Mapping[str, list[str]],
    shares: Mapping[str, float],
    encode: DocumentEncoder,
    new_ids: Collection[int],
    length: int,
) -> Blocks | None:
    """Encode the text and cut it into blocks of `length` tokens. None if there is no text."""
    parts, densities = [], []
    for group, share in _shares_of(texts, shares).items():
        documents = list(_up_to(texts[group], share * TRAINING_BYTES))
        stream = np.fromiter(_joined(documents, encode), np.int32)
        parts.append(np.resize(stream, (-(-len(stream) // length), length)))
        densities += [share / sum(len(text.encode()) for text in documents)] * len(parts[-1])
    if not densities:
        return None
    ids, natural = np.concatenate(parts), np.divide(densities, sum(densities))
    # Half of the draws go by how many new tokens a block has, so that rare terms are seen. The
    # weights undo that, or the model would learn to expect those terms everywhere.
    new = np.isin(ids, list(new_ids)).sum(axis=1)
    boost = (1 + new / (natural @ new or 1)) / 2
    chances = np.cumsum(natural * boost)
    led = np.insert(ids, 0, encode.start, axis=1)
    return Blocks(led, chances / chances[-1], (1 / boost).astype(np.float32))


def sample_passages(texts: Mapping[str, list[str]], shares: Mapping[str, float]) -> list[str]:
    """About `MEASURED_BYTES` of text, spread over the groups by their shares."""
    random = np.random.default_rng(0)
    sample: list[str] = []
    for group, share in _shares_of(texts, shares).items():
        passages = [passage for text in texts[group] for passage in _passages(text)]
        shuffled = (passages[index] for index in random.permutation(len(passages)))
        sample += _up_to(shuffled, share * MEASURED_BYTES)
    return sample


def _passages(text: str) -> Iterator[str]:
    length = PASSAGE_BYTES * len(text) // max(len(text.encode()), 1)
    begin = 0
    while begin < len(text):
        end = begin + length
        if end < len(text):  # cut before a space, where there is one
            end = max(text.rfind(" ", begin + 1, end), 0) or end
        yield text[begin:end]
        begin = end


def _shares_of(texts: Mapping[str, list[str]], shares: Mapping[str, float]) -> dict[str, float]:
    used = [group for group in sorted(texts) if shares.get(group) and any(texts[group])]
    total = sum(shares[group] for group in used)
    return {group: shares[group] / total for group in used}


def _up_to(texts: Iterable[str], size: float) -> Iterator[str]:
    for text in texts:
        yield text
        if (size := size - len(text.encode())) <= 0:
            return


def _joined(documents: list[str], encode: DocumentEncoder) -> Iterator[int]:
    for at in range(0, len(documents), 64):  # an encoding takes many times the memory of its text
        for ids in encode(documents[at : at + 64]):
            yield from itertools.chain(ids, encode.between)
