"""Turn counted words into the words that a model will really meet."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.counts.table import replace_rows
from tokenloom.counts.words import Words
from tokenloom.text.layout import HASH_GUARD, Layout
from tokenloom.text.parts import METASPACE, split_step


def respell(words: Words, layout: Layout, uncut: Collection[str]) -> Words:
    """`uncut` are added tokens that counting left in the text."""
    if uncut:
        longest_first = sorted((re.escape(text.encode()) for text in uncut), key=len, reverse=True)
        added = b"|".join(longest_first)
        words = _cut(words, added, re.compile(added))
    if layout.spaces == "replaced":
        words = replace(words, texts=pc.replace_substring(words.texts, " ", METASPACE))
    elif layout.spaces == "prefixed":
        mark, nothing = (pa.scalar(text.encode(), pa.large_binary()) for text in (METASPACE, ""))
        marks = pc.if_else(pc.starts_with(words.texts, METASPACE), nothing, mark)
        marked = pc.binary_join_element_wise(marks, words.texts, nothing)
        words = replace(words, texts=marked)
    if split_step(HASH_GUARD) in layout.splits:
        words = _cut(words, b"##", re.compile(b"(?=##)|(?<=#)(?=#)"))
    if layout.byte_fallback:
        # A token learned from the literal text <0x41> would decode as the byte A.
        words = _cut(words, b"<0x..>", re.compile(b"(?<=<)(?=0x..>)"))
    return words


def _cut(words: Words, marker: bytes, separator: re.Pattern[bytes]) -> Words:
    """Split the words that hold `marker`, which Arrow finds quickly, at `separator`."""
    rows = np.flatnonzero(pc.match_substring_regex(words.texts, marker))
    if not len(rows):
        return words
    found = words.texts.take(rows).to_pylist()
    pieces = [[piece for piece in separator.split(word) if piece] for word in found]
    return words.with_rows(*replace_rows(words.texts, rows, pieces))
