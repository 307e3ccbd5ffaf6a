"""Whether one tokenizer can stand in for another, and what differs.

The verdict rests on the two files' parts, never on trial texts, which only supply an example.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.loading import Pretrained
from tokenloom.measure.behaviour import Behaviour, behaviour_of
from tokenloom.measure.checks.labels import Labels, listing, quote, so_many
from tokenloom.measure.checks.probes import PROBES
from tokenloom.protocol.post_processor import wrapping_of
from tokenloom.text.parts import Step, unchain
from tokenloom.text.token_bytes import tokens_of

Verdict = Literal["identical", "equivalent", "extension", "incompatible"]


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    """Equivalent ones give the same ids and decode alike; roles, template and limits may differ.
    An extension has further ids, with their merges or scores, and is equivalent otherwise."""
    extension: Literal["a", "b"] | None
    """The one that extends the other."""
    keeps_ids: bool
    """Whether every id of `b` stands for the same text in `a`, `renamed` aside. It can hold for
    incompatible ones, as when only the split differs: the rows of b's model keep their meaning."""
    renamed: tuple[int, ...]
    """Spare special tokens of `b`, in no role and no template, that have a new name in `a`."""
    parts: tuple[str, ...]
    """What differs, other than by growing: tokens, added tokens, model, merges, scores,
    normalizer, split, post-processor, decoder. Empty unless they are incompatible."""
    differences: tuple[str, ...]


def compare(a: Pretrained, b: Pretrained, names: tuple[str, str] = ("A", "B")) -> Comparison:
    """Where one is to replace the other, `a` is the new one. The sentences use `names`."""
    if a == b:
        return Comparison("identical", None, True, (), (), ())
    one, two = _Side(a, names[0]), _Side(b, names[1])
    ours, theirs = one.labels.tokens, two.labels.tokens
    changed = [i for i in ours if i in theirs and ours[i].data != theirs[i].data]
    renamed = _renamed(changed, one, two)
    changed = sorted({*changed} - {*renamed})
    gained, lost = sorted(ours.keys() - theirs.keys()), sorted(theirs.keys() - ours.keys())

    parts = dict(_changed_tokens(changed, renamed, one, two))
    parts = dict(_changed_parts(one, two, grew=(bool(gained), bool(lost)))) | parts
    if gained and lost:
        parts.setdefault("tokens", "Each has ids that the other lacks.")
    said = [parts[part] for part in sorted(parts, key=lambda part: "tokens" not in part)]
    for side, ids in ((one, gained), (two, lost)):
        if ids:
            said.append(
                f"Only {side.name} has {so_many(len(ids), 'id')}: {side.labels.some(ids, 3)}."
            )
    said += _example(one, two) if parts else ()
    said += _changed_settings(one, two)

    extension: Literal["a", "b"] | None = (
        None if parts else "a" if gained else "b" if lost else None
    )
    verdict: Verdict = "incompatible" if parts else "extension" if extension else "equivalent"
    keeps_ids = not changed and not lost
    return Comparison(verdict, extension, keeps_ids, (*renamed,), (*sorted(parts),), (*said,))


class _Side:
    def __init__(self, pretrained: Pretrained, name: str) -> None:
        self.pretrained, self.name = pretrained, name
        self.behaviour: Behaviour = behaviour_of(pretrained.spec)
        self.labels = Labels(tokens_of(pretrained.spec))


def _contrast(subject: str, ours: object, one: _Side, theirs: object, two: _Side) -> str:
    return f"{subject} {ours} in {one.name}, and {theirs} in {two.name}."


def _renamed(changed: Sequence[int], new: _Side, old: _Side) -> list[int]:
    names = [{t["content"] for t in side.behaviour.added.values()} for side in (new, old)]
    before, after = wrapping_of(old.pretrained.spec["post_processor"])
    used = {*old.pretrained.roles.values(), *before, *after}
    return [
        index
        for index in changed
        if index in new.behaviour.added
        and new.behaviour.added[index]["content"] not in names[1]
        and (was := old.labels.tokens[index]).kind == "special"
        and was.spelling not in used | names[0]
        and not any(was.spelling in template for template in old.pretrained.templates.values())
    ]


def _changed_tokens(
    changed: Sequence[int], renamed: Sequence[int], one: _Side, two: _Side
) -> Iterator[tuple[str, str]]:
    for part, ids, what in (
        ("tokens", changed, "id with another meaning"),
        ("added tokens", renamed, "spare special token with another name"),
    ):
        if ids:
            counted = f"{len(ids):,} {what.replace(' with', 's' * (len(ids) > 1) + ' with')}"
            ours, theirs = (quote(side.labels.text(ids[0])) for side in (one, two))
            yield part, _contrast(f"{counted}: {ids[0]} is", ours, one, theirs, two)


def _changed_parts(one: _Side, two: _Side, grew: tuple[bool, bool]) -> Iterator[tuple[str, str]]:
    a, b = one.behaviour, two.behaviour
    shared = one.labels.tokens.keys() & two.labels.tokens.keys()
    for part, ours, theirs in (
        ("normalizer", a.normalizer, b.normalizer),
        ("split", a.split, b.split),
        ("decoder", _decoder(a, shared), _decoder(b, shared)),
        ("model", (a.options,), (b.options,)),
    ):
        if ours != theirs:
            shown = _steps(ours, theirs), _steps(theirs, ours)
            yield part, _contrast(f"The {part} is", shown[0], one, shown[1], two)
    for kind, left, right in zip(("A text", "A pair"), a.wrapping, b.wrapping, strict=True):
        if left != right:
            yield (
                "post-processor",
                _contrast(f"{kind} becomes", f"[{left}]", one, f"[{right}]", two),
            )
            break
    if a.options["type"] != b.options["type"]:
        return

    added = a.added.keys() & b.added.keys()
    # To put tokens after its added ones, an extension has to list those in its model.
    copied = (a.entries - b.entries if grew[0] else b.entries - a.entries) if any(grew) else ()
    if ids := [
        index
        for index, spelling in a.entries ^ b.entries
        if index in shared
        and not (
            index in added and (a.added[index] != b.added[index] or (index, spelling) in copied)
        )
    ]:
        yield "tokens", f"The models list these differently: {one.labels.some(sorted({*ids}), 3)}."
    for index in sorted((a.added.keys() | b.added.keys()) & shared):
        if (x := a.added.get(index)) != (y := b.added.get(index)):
            subject = f"{one.labels.one(index)} is"
            yield "added tokens", _contrast(subject, _flags(x), one, _flags(y), two)
            break

    pairs = enumerate(zip(a.merges, b.merges, strict=False))
    if (rank := next((rank for rank, (x, y) in pairs if x != y), None)) is not None:
        yield (
            "merges",
            _contrast(f"Merge {rank:,} joins", _made(one, rank), one, _made(two, rank), two),
        )
    elif len(a.merges) != len(b.merges) and not grew[len(b.merges) > len(a.merges)]:
        counts = f"{len(a.merges):,} merges", f"{len(b.merges):,}"
        yield "merges", _contrast("There are", counts[0], one, counts[1], two)
    for index, (ours_, theirs_) in enumerate(zip(a.scores, b.scores, strict=False)):
        if not math.isclose(ours_, theirs_, rel_tol=1e-14):  # saving can change the last bit
            yield "scores", _contrast(f"{one.labels.one(index)} scores", ours_, one, theirs_, two)
            break


def _decoder(behaviour: Behaviour, shared: set[int]) -> tuple[Step, ...] | None:
    """Without the steps that only respell an added token which the other tokenizer lacks."""
    added = behaviour.added
    own = [{"Regex": rf"\A{re.escape(added[i]['content'])}\z"} for i in added.keys() - shared]
    steps = behaviour.decoder
    return steps and tuple(step for step in steps if step.get("pattern") not in own)


def _steps(steps: Sequence[Step] | None, others: Sequence[Step] | None) -> str:
    """Each step's type, with the settings in which it departs from the other's step of that type."""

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


def _made(side: _Side, rank: int) -> str:
    model, (left, right) = side.pretrained.spec["model"], side.behaviour.merges[rank]
    return side.labels.cut(model["vocab"].get(part, -1) for part in (left, right))


def _example(one: _Side, two: _Side) -> list[str]:
    with suppress(Exception):  # a broken tokenizer may not encode, and the verdict stands
        first, second = one.pretrained.backend(), two.pretrained.backend()
        for text in PROBES:
            ours, theirs = first.encode(text).ids, second.encode(text).ids
            if (shown := one.labels.cut(ours)) != (other := two.labels.cut(theirs)):
                return [_contrast(f"{quote(text)} is cut", shown, one, other, two)]
    return []


def _changed_settings(one: _Side, two: _Side) -> Iterator[str]:
    """What leaves the ids of a text as they are."""
    ours, theirs = _settings(one.pretrained), _settings(two.pretrained)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield _contrast(f"{key} is", ours.get(key, "unset"), one, theirs.get(key, "unset"), two)
    templates = one.pretrained.templates, two.pretrained.templates
    if all(templates) and templates[0] != templates[1]:
        yield "The chat templates differ."
    elif any(templates) and not all(templates):
        yield f"Only {(one if templates[0] else two).name} has a chat template."


def _settings(pretrained: Pretrained) -> dict[str, object]:
    spec = pretrained.spec
    trims = any(step.get("trim_offsets") for step in unchain(spec["post_processor"], "processors"))
    settings = {role: quote(token) for role, token in pretrained.roles.items()} | {
        "model_max_length": pretrained.max_length,
        "model_input_names": f"[{', '.join(map(quote, pretrained.input_names))}]",
        "padding_side": pretrained.padding_side,
        "trim_offsets": trims and "set",
        "Saved truncation": spec["truncation"] and f"at {spec['truncation']['max_length']:,}",
        "Saved padding": spec["padding"] and "set",
    }
    return {key: value for key, value in settings.items() if value}
