"""A text cut into its tokens, as people read them."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any


@dataclass(frozen=True)
class Span:
    """The text of one token, or of several that share a character."""

    text: str
    ids: tuple[int, ...]


def cut_into_spans(tokenizer: Any, text: str) -> list[Span]:
    """`tokenizer` is from `tokenizers`. Text that it drops goes with the token that follows."""
    encoding = tokenizer.encode(text, add_special_tokens=False)
    ends: list[int] = []
    owners: list[int] = []
    for start, end in encoding.offsets:
        if ends and start < ends[-1]:
            ends[-1] = max(ends[-1], end)
        else:
            ends.append(end)
        owners.append(len(ends) - 1)
    starts = [0, *ends]
    return [
        Span(text[starts[owner] : ends[owner]], tuple(token for _, token in tokens))
        for owner, tokens in groupby(zip(owners, encoding.ids, strict=True), key=lambda row: row[0])
    ]
