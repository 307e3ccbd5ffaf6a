"""The parts in which two tokenizers differ, other than by one's having grown."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokenloom.measure.checks.labels import Labels, listing, quote
from tokenloom.tokenizer.behaviour import Behaviour, behaviour_of
from tokenloom.tokenizer.legacy import tokens_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.steps import Step

Differences = Iterator[tuple[str, str]]
"""A part's name, and a sentence. A part may come several times."""


class Side:
    def __init__(self, pretrained: Pretrained, name: str) -> None:
        self.pretrained, self.name = pretrained, name
        self.behaviour = behaviour_of(pretrained.spec)
        self.labels = Labels(tokens_of(pretrained.spec))


class Pair:
    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self.shared = a.labels.tokens.keys() & b.labels.tokens.keys()

    def has_grown(self, side: Side) -> bool:
        return len(side.labels.tokens) > len(self.shared)

    def contrast(self, subject: str, in_a: object, in_b: object) -> str:
        return f"{subject} {in_a} in {self.a.name}, and {in_b} in {self.b.name}."


def changed_parts(pair: Pair) -> Differences:
    a, b = pair.a.behaviour, pair.b.behaviour
    for part, ours, theirs in (
        ("normalizer", a.normalizer, b.normalizer),
        ("split", a.split, b.split),
        ("decoder", _decoder(a, pair.shared), _decoder(b, pair.shared)),
        ("model", (a.options,), (b.options,)),
    ):
        if ours != theirs:
            yield part, pair.contrast(f"The {part} is", _steps(ours, theirs), _steps(theirs, ours))
    for kind, left, right in zip(("A text", "A pair"), a.wrapping, b.wrapping, strict=True):
        if left != right:
            yield "post-processor", pair.contrast(f"{kind} becomes", f"[{left}]", f"[{right}]")
    if a.options["type"] == b.options["type"]:
        yield from _vocabulary(pair)
        yield from _ranking(pair)


def _vocabulary(pair: Pair) -> Differences:
    a, b, labels = pair.a.behaviour, pair.b.behaviour, pair.a.labels
    added = (a.added.keys() | b.added.keys()) & pair.shared
    unlike = sorted(index for index in added if a.added.get(index) != b.added.get(index))
    for index in unlike[:1]:
        flags = _flags(a.added.get(index)), _flags(b.added.get(index))
        yield "added tokens", pair.contrast(f"{labels.one(index)} is", *flags)
    listed = set()
    for side, other in ((pair.a, b), (pair.b, a)):
        own = {index for index, _ in side.behaviour.entries - other.entries}
        # To put tokens after its added ones, an extension has to list those in its model.
        listed |= own - added if pair.has_grown(side) else own
    if ids := sorted(listed & pair.shared - {*unlike}):
        yield "tokens", f"The models list these differently: {labels.some(ids, 3)}."


def _ranking(pair: Pair) -> Differences:
    a, b = pair.a.behaviour, pair.b.behaviour
    for rank, (ours, theirs) in enumerate(zip(a.merges, b.merges, strict=False)):
        if ours != theirs:
            joined = _joined(pair.a, ours), _joined(pair.b, theirs)
            yield "merges", pair.contrast(f"Merge {rank:,} joins", *joined)
            break
    counts = len(a.merges), len(b.merges)
    if counts[0] != counts[1] and not pair.has_grown(pair.a if counts[0] > counts[1] else pair.b):
        yield "merges", pair.contrast("There are", f"{counts[0]:,} merges", f"{counts[1]:,}")
    for index, scores in enumerate(zip(a.scores, b.scores, strict=False)):
        if not math.isclose(*scores, rel_tol=1e-14):  # saving can change the last bit
            yield "scores", pair.contrast(f"{pair.a.labels.one(index)} scores", *scores)
            break


def _joined(side: Side, merge: Sequence[str]) -> str:
    return side.labels.cut(side.pretrained.spec["model"]["vocab"].get(part, -1) for part in merge)


def _decoder(behaviour: Behaviour, shared: set[int]) -> tuple[Step, ...] | None:
    """Without the steps that only respell an added token which the other tokenizer lacks."""
    added = behaviour.added
    own = [{"Regex": rf"\A{re.escape(added[i]['content'])}\z"} for i in added.keys() - shared]
    steps = behaviour.decoder
    return steps and tuple(step for step in steps if step.get("pattern") not in own)


def _steps(steps: Sequence[Step] | None, others: Sequence[Step] | None) -> str:
    """Each step's type, with the settings that depart from the other's step of that type."""

    def described(step: Step) -> str:
        twins = [other for other in others or () if other["type"] == step["type"]]
        if step in twins or not twins:
            return step["type"]
        keys = [key for key in step | twins[0] if step.get(key) != twins[0].get(key)]
        shown = (f"{key}={_departure(step.get(key), twins[0].get(key))}" for key in keys)
        return f"{step['type']}({', '.join(shown)})"

    return " + ".join(map(described, steps or ())) or "none"


def _departure(value: Any, other: Any) -> str:
    """A long pattern is shown from just before the place where the two part."""
    value, other = (next(iter(v.values())) if isinstance(v, dict) else v for v in (value, other))
    if not isinstance(value, str):
        return str(value).lower()
    same = next((i for i, (x, y) in enumerate(zip(value, str(other), strict=False)) if x != y), 0)
    start = max(same - 10, 0)
    return quote("…" * bool(start) + value[start : start + 40] + "…" * (len(value) > start + 40))


def _flags(token: Mapping[str, Any] | None) -> str:
    if token is None:
        return "an ordinary token"
    return f"an added token ({listing([k for k, v in token.items() if v is True]) or 'plain'})"
