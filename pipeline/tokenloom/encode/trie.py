"""A vocabulary as a trie of bytes, for the models that look tokens up by their text."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tokenloom.encode.pairs import ABSENT, MOST_VALUES, PairTable, build_table, look_up
from tokenloom.runtime.kernels import borrowing_inline, borrowing_kernel
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import Bytes, Integers, pointer
from tokenloom.tokenizer.byte_level import FALLBACK_TOKENS, is_mapped, to_bytes
from tokenloom.tokenizer.model import Model

ROOT = 0
NO_ID = -1


class Trie(NamedTuple):
    edges: PairTable  # from a node and a byte to a node
    ids: np.ndarray  # by node: the token that ends there, or NO_ID


def build_trie(vocabulary: Mapping[str, int], *, on_bytes: bool) -> Trie:
    if on_bytes:
        by_bytes = {to_bytes(text): index for text, index in vocabulary.items() if is_mapped(text)}
    else:
        by_bytes = {text.encode(): index for text, index in vocabulary.items()}
    tokens = sorted(by_bytes)
    data = np.frombuffer(bytearray().join(tokens), np.uint8)
    ends = np.cumsum(np.fromiter(map(len, tokens), np.int64))
    edges, path = np.empty((2, len(data) + 1), np.int64)
    last_nodes = np.empty(len(tokens), np.int64)
    if (nodes := _number_nodes(data, ends, edges, path, last_nodes)) >= MOST_VALUES:
        raise NotNative("the vocabulary is too large")
    ids = np.full(nodes, NO_ID, np.int32)
    ids[last_nodes] = [by_bytes[token] for token in tokens]
    return Trie(build_table(edges[1:nodes], np.arange(1, nodes)), ids)


def fallback_ids(model: Model) -> np.ndarray:
    """By byte, the id of its fallback token, or NO_ID."""
    known = model.vocabulary if model.byte_fallback else {}
    return np.array([known.get(token, NO_ID) for token in FALLBACK_TOKENS], np.int32)


@borrowing_inline
def child(trie: Trie, node: int, byte: int) -> int:
    """The node that this byte leads to, or ABSENT."""
    return look_up(trie.edges, node << 8 | byte)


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
def _number_nodes(
    data: Bytes, ends: Integers, edges: Integers, path: Integers, last_nodes: Integers
) -> int:
    """For sorted tokens, write the edge that leads to each node. Returns the number of nodes."""
    nodes, start, before, path[0] = 1, 0, 0, ROOT
    for token in range(len(ends)):
        size, shared = ends[token] - start, 0
        while shared < min(size, start - before) and data[before + shared] == data[start + shared]:
            shared += 1
        for depth in range(shared, size):
            edges[nodes] = path[depth] << 8 | data[start + depth]
            path[depth + 1], nodes = nodes, nodes + 1
        last_nodes[token], before, start = path[size], start, ends[token]
    return nodes
