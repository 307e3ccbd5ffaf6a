"""A vocabulary as a trie of bytes, for the models that look tokens up by their text."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tokenloom.encode.pairs import ABSENT, MOST_VALUES, empty_table, look_up, store
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import Bytes, Integers, pointer
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, is_mapped, to_bytes
from tokenloom.tokenizer.model import Model

ROOT = 0
NO_ID = -1


class Trie(NamedTuple):
    edges: Integers  # from a node and a byte to a node
    ids: np.ndarray  # by node: the token that ends there, or NO_ID


def build_trie(vocabulary: Mapping[str, int], *, on_bytes: bool) -> Trie:
    if on_bytes:
        by_bytes = {to_bytes(text): index for text, index in vocabulary.items() if is_mapped(text)}
    else:
        by_bytes = {text.encode(): index for text, index in vocabulary.items()}
    data = np.frombuffer(bytearray().join(by_bytes), np.uint8)
    ends = np.cumsum(np.fromiter(map(len, by_bytes), np.int64))
    ids, room = np.fromiter(by_bytes.values(), np.int64), len(data) // 4
    while True:
        trie = Trie(empty_table(room), np.full(min(len(data) + 1, MOST_VALUES), NO_ID, np.int32))
        if nodes := _insert(trie, data, ends, ids):
            return Trie(trie.edges, trie.ids[:nodes].copy())
        if room > MOST_VALUES:
            raise NotNative("the vocabulary is too large")
        room = len(trie.edges) // 2


def fallback_ids(model: Model) -> np.ndarray:
    """By byte, the id of its fallback token, or NO_ID."""
    known = model.vocabulary if model.byte_fallback else {}
    return np.array([known.get(token, NO_ID) for token in FALLBACK_TOKENS], np.int32)


@borrowing_inline
def child(trie: Trie, node: int, byte: int) -> int:
    """The node that this byte leads to, or ABSENT."""
    return look_up(pointer(trie.edges), len(trie.edges) - 1, node << 8 | byte)


@borrowing_inline
def node_of(trie: Trie, text: np.ndarray, start: int, stop: int) -> int:
    node = ROOT
    while start < stop and node != ABSENT:
        node = child(trie, node, text[start])
        start += 1
    return node


@borrowing_inline
def id_of(trie: Trie, text: np.ndarray, start: int, stop: int) -> int:
    node = node_of(trie, text, start, stop)
    return NO_ID if node == ABSENT else pointer(trie.ids)[node]


@borrowing_inline
def write_fallback(
    fallback: np.ndarray, text: np.ndarray, start: int, stop: int, ids: np.ndarray, used: int
) -> int:
    """Append a token for each byte, and return the new `used`: the old, if a byte has none."""
    complete = True
    for at in range(start, stop):
        ids[used + at - start] = fallback[text[at]]
        complete &= fallback[text[at]] != NO_ID
    return used + stop - start if complete else used


@borrowing_kernel
def _insert(trie: Trie, data: Bytes, ends: Integers, ids: Integers) -> int:
    """Returns the number of nodes, or 0 if they need more room."""
    nodes = 1
    for token in range(len(ends)):
        node = ROOT
        for at in range(ends[token - 1] if token else 0, ends[token]):
            following = child(trie, node, data[at])
            if following == ABSENT:
                following, nodes, edge = nodes, nodes + 1, node << 8 | data[at]
                stored = store(pointer(trie.edges), len(trie.edges) - 1, edge, following)
                if not stored or nodes > len(trie.ids):
                    return 0
            node = following
        trie.ids[node] = ids[token]
    return nodes
