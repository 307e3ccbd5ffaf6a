"""A text cut into its tokens, as people read them."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from tokenizers import Tokenizer

from tokenloom.tokenizer.spec import TokenizerSpec


@dataclass(frozen=True)
class Span:
    """The text of one token, or of several that share a character."""

    text: str
    ids: tuple[int, ...]


def cut_into_spans(tokenizer: Tokenizer, text: str) -> list[Span]:
    """Cut `text` by its tokens' offsets. Dropped text goes with the token that follows."""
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


def spans_of_ids(spec: TokenizerSpec, ids: Sequence[int]) -> list[Span]:
    """The text of these ids as the model sees it: normalized, and with any unknown token."""
    # WordPiece marks continuations, and its users know that spelling.
    as_written = spec.model.kind == "WordPiece" and not spec.maps_bytes
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    spans, text, start = [], "", 0
    for end, token in enumerate(map(spec.tokens.__getitem__, ids), 1):
        text += token.spelling if as_written else decoder.decode(token.data, end == len(ids))
        if not decoder.getstate()[0]:  # no character is left half read
            spans.append(Span(text, tuple(ids[start:end])))
            text, start = "", end
    return spans
