"""Where a runtime finds added tokens otherwise than `tokenizers` does.

`tokenizers` takes the leftmost and then the longest: first among those that aren't `normalized`,
then among the rest. llama.cpp takes the longest wherever it is, and tiktoken any of the leftmost.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tokenloom.export.verdict import Refusal, quoted
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.spec import AddedToken

_FLAGS = ("lstrip", "rstrip", "single_word")


def added_exceptions(source: Pretrained, runtime: str, *, longest_first: bool) -> list[str]:
    added, exceptions = source.spec["added_tokens"], []
    for token in added:
        flags = [flag for flag in _FLAGS if token[flag]]
        if token["normalized"] and source.spec["normalizer"]:
            flags.append("normalized")
        if flags == ["lstrip"] and token["content"] == source.roles.get("mask_token"):
            exceptions.append(f"white space before {token['content']}")
        elif flags:
            raise Refusal(
                f"The added token {quoted(token['content'])} is {flags[0]}, which {runtime} "
                "can't be told.",
                f"Add it without {flags[0]}, if no model depends on that yet.",
            )
    if not longest_first:
        _require_no_prefixes(added, runtime)
    if overlap := next(_overlaps(added, longest_first=longest_first), None):
        exceptions.append(f"added tokens that overlap, as in {quoted(overlap)}")
    return exceptions


def _require_no_prefixes(added: Sequence[AddedToken], runtime: str) -> None:
    for short, long in pairwise(sorted(token["content"] for token in added)):
        if long.startswith(short):
            raise Refusal(
                f"The added token {quoted(long)} begins with another, {quoted(short)}, and "
                f"{runtime} may take either.",
                "Train with added tokens of which none begins with another.",
            )


def _overlaps(added: Sequence[AddedToken], *, longest_first: bool) -> Iterator[str]:
    """Texts in which two added tokens compete, and the runtime may choose the other one."""
    late = {token["content"]: token["normalized"] for token in added}
    beginning = defaultdict(list)
    for text in late:
        for end in range(1, len(text)):
            beginning[text[:end]].append(text)
    early = [text for text in late if not late[text]]
    for first in late:
        if late[first] and any(text in first for text in early):
            yield first
        for start in range(1, len(first)):
            for second in beginning.get(first[start:], ()):
                both = first[:start] + second
                outranks = len(second.encode()) >= len(first.encode())
                jumps_ahead = longest_first and outranks and not both.startswith(second)
                if jumps_ahead or late[first] != late[second]:
                    yield both
