"""What a vocabulary holds, what it shares with others, and how it cuts some fixed texts."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tokenloom.measure.evaluation.records import (
    IndentFigures,
    NumberFigures,
    Overlap,
    TokenRecord,
    VocabularyFigures,
    ratio,
)
from tokenloom.measure.evaluation.stats import TokenCounts
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer
from tokenloom.measure.tokens import Span, spans_of_ids
from tokenloom.measure.vocab_table.rows import Row, Uses, script_of, token_rows
from tokenloom.tokenizer.probes import REPORT_SAMPLES

_LISTED_TOKENS = 10

_INDENTS = {
    **{f"{width} spaces": " " * width for width in (2, 4, 8, 16)},
    "1 tab": "\t",
    "2 tabs": "\t\t",
}
_SMALL_NUMBERS = [str(number) for number in range(1000)]
_LONG_NUMBERS = [str(10**8 + step * 7_654_321) for step in range(100)]


def describe_vocabulary(tokenizer: EvaluatedTokenizer, histogram: np.ndarray) -> VocabularyFigures:
    """Describe a vocabulary. `histogram` says how often each id occurred in the text."""
    pieces = {index: token for index, token in tokenizer.tokens.items() if token.kind == "piece"}
    counts = histogram.tolist()

    def described(ids: list[int]) -> list[TokenRecord]:
        return [
            {
                "id": index,
                "text": pieces[index].data.decode(errors="backslashreplace"),
                "bytes": len(pieces[index].data),
                "count": counts[index],
            }
            for index in ids
        ]

    return {
        "numbers": _describe_numbers(tokenizer),
        "indentation": _describe_indentation(tokenizer),
        "scripts": dict(Counter(map(script_of, tokenizer.tokens.values())).most_common()),
        "unused_tokens": sum(not counts[index] for index in tokenizer.tokens),
        "longest": described(heapq.nlargest(_LISTED_TOKENS, pieces, lambda i: len(pieces[i].data))),
        # Of tokens that are equally rare, the last to be learned come first.
        "rarest": described(heapq.nsmallest(_LISTED_TOKENS, pieces, lambda i: (counts[i], -i))),
    }


def overlaps(tokenizers: Sequence[EvaluatedTokenizer]) -> list[Overlap]:
    """The tokens that each pair shares. They are compared as bytes, so `Ġthe` equals `▁the`."""
    texts = {
        tokenizer.name: {
            token.data for token in tokenizer.tokens.values() if token.kind != "special"
        }
        for tokenizer in tokenizers
    }
    pairs: list[Overlap] = []
    for first, second in combinations(texts, 2):
        shared = len(texts[first] & texts[second])
        either = len(texts[first]) + len(texts[second]) - shared
        pairs.append(
            {"tokenizers": [first, second], "shared": shared, "jaccard": ratio(shared, either)}
        )
    return pairs


def cut_samples(tokenizer: EvaluatedTokenizer) -> dict[str, list[Span]]:
    """The report's sample texts by name, cut into tokens."""
    encodings = zip(REPORT_SAMPLES, tokenizer.encode(list(REPORT_SAMPLES.values())), strict=True)
    return {name: spans_of_ids(tokenizer.spec, encoding.ids) for name, encoding in encodings}


def evaluated_rows(tokenizer: EvaluatedTokenizer, counts: TokenCounts) -> list[Row]:
    """Each token with its uses in the evaluated text."""
    most, groups = np.zeros(tokenizer.id_limit, np.int64), np.full(tokenizer.id_limit, "", object)
    for group, histogram in sorted(counts.histograms.items()):
        groups[histogram > most] = group
        most = np.maximum(most, histogram)
    uses = Uses(counts.histogram.tolist(), "exact", groups.tolist(), counts.documents.tolist())
    return token_rows(tokenizer.spec, uses)


def _describe_numbers(tokenizer: EvaluatedTokenizer) -> NumberFigures:
    small = zip(_SMALL_NUMBERS, _digit_tokens(tokenizer, _SMALL_NUMBERS), strict=True)
    long = [token for number in _digit_tokens(tokenizer, _LONG_NUMBERS) for token in number]
    return {
        "whole_below_1000": sum(tokens == [number.encode()] for number, tokens in small),
        "digits_per_token": ratio(sum(map(len, long)), len(long)),
    }


def _digit_tokens(tokenizer: EvaluatedTokenizer, numbers: list[str]) -> list[list[bytes]]:
    """The tokens of each number, without word marks and unknown tokens."""
    return [
        [data for index in each.ids if (data := tokenizer.tokens[index].data.strip()).isdigit()]
        for each in tokenizer.encode(numbers)
    ]


def _describe_indentation(tokenizer: EvaluatedTokenizer) -> IndentFigures:
    lines = [f"if ready:\n{indent}return" for indent in ("", *_INDENTS.values())]
    flush, *indented = (encoding.ids for encoding in tokenizer.encode(lines))
    return {
        "kept": len(set(map(tuple, [flush, *indented]))) == len(lines),
        "added_tokens": {
            name: len(ids) - len(flush) for name, ids in zip(_INDENTS, indented, strict=True)
        },
    }
