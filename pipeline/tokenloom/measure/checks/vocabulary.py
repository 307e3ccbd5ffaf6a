"""Tokens that can't occur, and tokens that should never have been learned."""

import re
from collections.abc import Iterator

from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.labels import so_many
from tokenloom.measure.checks.opening import Opened
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids

_MISREAD = re.compile(r"[ÃÂ]{2}|â€|Ã[\x80-\xbf]")  # UTF-8 that was once read as Latin-1


def unreachable_tokens(opened: Opened) -> Iterator[Finding]:
    by_model = unreachable_ids(opened.spec)
    by_split = sorted({*split_apart_ids(opened.spec)} - {*by_model})
    for subject, ids, cause in (
        ("model", by_model, "the model always cuts the same text otherwise"),
        ("split", by_split, "an added token, the normalizer or the split breaks the text first"),
    ):
        if ids:
            yield Finding(
                "unreachable-tokens",
                "warning",
                f"No text gives {so_many(len(ids), 'token')}: {cause}.",
                opened.labels.some(ids),
                "Keep a model from generating them, as their rows never train. To add words that "
                "can be reached, use tokenloom extend.",
                subject,
                opened.listed(ids),
            )


def suspicious_tokens(opened: Opened) -> Iterator[Finding]:
    labels = opened.labels
    if secrets := labels.secrets:
        yield Finding(
            "secret-like-tokens",
            "warning",
            f"{so_many(len(secrets), 'token')} with the look of a key, a hash or an address. "
            "Whoever has the tokenizer can read them.",
            labels.some(secrets),
            "Look the ids up. Revoke what is real, and train again with corpus.drop.",
            tokens=opened.listed(secrets),
        )
    long = [
        index
        for index, token in labels.tokens.items()
        if token.kind == "piece" and _is_boilerplate(token.data) and index not in secrets
    ]
    if long:
        long.sort(key=lambda index: -len(labels.tokens[index].data))
        yield Finding(
            "boilerplate-tokens",
            "note",
            f"{so_many(len(long), 'token')} with the look of boilerplate or of misread UTF-8.",
            labels.some(long, 4),
            "Before training again, remove duplicate documents or set corpus.drop.",
            tokens=opened.listed(long),
        )


def _is_boilerplate(data: bytes) -> bool:
    text = data.decode(errors="ignore").strip()
    letters = sum(char.isascii() and char.isalpha() for char in text) if len(text) > 21 else 0
    return letters >= 12 or bool(_MISREAD.search(text))
