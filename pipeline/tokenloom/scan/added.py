"""Takes added tokens out of a text as `tokenizers` does: the leftmost first, then the longest."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tokenloom.runtime.kernels import inline, kernel
from tokenloom.scan.characters import WHITE_SPACE, code_points
from tokenloom.scan.pattern import NotNative
from tokenloom.scan.text import (
    MASK_BYTES,
    PADDING,
    SEPARATOR,
    Bytes,
    Integers,
    Text,
    bytes_between,
    decode,
    lowest_bit,
    move_bytes,
    pointer,
    without_lowest_bit,
)
from tokenloom.tokenizer.spec import AddedToken

# A node of the trie. Nodes are ordered by length and then by bytes, so siblings are neighbours, and
# a node's children end where those of the next node begin.
_LABEL, _FIRST_CHILD, _ID, _LSTRIP, _RSTRIP = range(5)
_FIELDS = 5
_NO_TOKEN = -1
_SPACES = code_points(WHITE_SPACE).astype(np.int64)


class AddedTokens:
    """A stage that leaves a separator, with the token's id as its event, for each match."""

    def __init__(self, by_text: Mapping[str, AddedToken]) -> None:
        flags = {flag for token in by_text.values() for flag in token.flags}
        if "single_word" in flags:
            raise NotNative("an added token matches only as a whole word")
        if "rstrip" in flags and any(text[0] in WHITE_SPACE for text in by_text):
            raise NotNative("one added token takes the spaces that begin another")
        whole = {text.encode(): token for text, token in by_text.items()}
        prefixes = {text[:size] for text in whole for size in range(1, len(text) + 1)}
        children = Counter(prefix[:-1] for prefix in prefixes)
        nodes = [b"", *sorted(prefixes, key=lambda prefix: (len(prefix), prefix))]
        self._trie = trie = np.full((len(nodes) + 1, _FIELDS), _NO_TOKEN, np.int64)
        trie[1:-1, _LABEL] = [node[-1] for node in nodes[1:]]
        trie[:, _FIRST_CHILD] = np.cumsum([1, *(children[node] for node in nodes)])
        for row, node in enumerate(nodes):
            if token := whole.get(node):
                trie[row, _ID:] = token.id, "lstrip" in token.flags, "rstrip" in token.flags
        self._shortest = min(map(len, whole))

    def __call__(self, text: Text) -> Text:
        """The text is changed in place."""
        events = np.empty(len(text.events) + len(text.data) // self._shortest, np.int32)
        size, count = _take_out(text.data, text.events, self._trie, events)
        text.data[size : size + PADDING] = SEPARATOR
        return Text(text.data[: size + PADDING], events[:count])


@kernel
def _take_out(
    text: Bytes, old_events: np.ndarray, trie: Integers, events: np.ndarray
) -> tuple[int, int]:
    """Returns the new size of the text, and the number of events."""
    data, nodes, end = pointer(text), pointer(trie), len(text) - PADDING
    least = nodes[_FIELDS + _LABEL]
    most = nodes[(nodes[_FIELDS + _FIRST_CHILD] - 1) * _FIELDS + _LABEL]
    read = written = old = count = 0
    for block in range(0, end, MASK_BYTES):
        candidates = bytes_between(data, block, least, most)
        candidates |= bytes_between(data, block, SEPARATOR, SEPARATOR)
        while candidates:
            start = block + lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            if not read <= start < end:
                continue
            if data[start] == SEPARATOR:
                events[count] = old_events[old]
                old, count = old + 1, count + 1
                continue
            found, stop = _longest_at(data, start, nodes)
            if not found:
                continue
            while nodes[found + _LSTRIP] and start > read:
                before = start - 1
                while data[before] & 0xC0 == 0x80:
                    before -= 1
                if not _space_size(data, before):
                    break
                start = before
            while nodes[found + _RSTRIP] and _space_size(data, stop):
                stop += _space_size(data, stop)
            move_bytes(data, written, data, read, start - read)
            written += start - read + 1
            data[written - 1], events[count] = SEPARATOR, nodes[found + _ID]
            read, count = stop, count + 1
    if written < read:
        move_bytes(data, written, data, read, end - read)
    return written + end - read, count


@inline
def _longest_at(data: np.ndarray, start: int, nodes: np.ndarray) -> tuple[int, int]:
    """The place of the longest token's node, or 0, and where the token ends."""
    found, end, at = 0, start, start
    child, stop = nodes[_FIRST_CHILD], nodes[_FIELDS + _FIRST_CHILD]
    while child < stop:
        node = child * _FIELDS
        if nodes[node + _LABEL] != data[at]:
            child += 1
            continue
        at += 1
        if nodes[node + _ID] != _NO_TOKEN:
            found, end = node, at
        child, stop = nodes[node + _FIRST_CHILD], nodes[node + _FIELDS + _FIRST_CHILD]
    return found, end


@inline
def _space_size(data: np.ndarray, at: int) -> int:
    """The bytes of the character here if it is white space, else 0."""
    point, size = decode(data, at)
    is_space = False
    for index in range(len(_SPACES)):
        is_space |= point == _SPACES[index]
    return size if is_space else 0
