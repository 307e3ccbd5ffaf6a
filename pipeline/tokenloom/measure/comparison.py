"""Whether one tokenizer can stand in for another, and what differs.

The verdict rests on the two files' parts, never on trial texts, which only supply an example.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tokenloom.measure.checks.labels import quote, so_many
from tokenloom.measure.differences import Pair, Side, changed_parts
from tokenloom.tokenizer.legacy import wrapping_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.probes import PROBES
from tokenloom.tokenizer.steps import unchain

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
    pair = Pair(Side(a, names[0]), Side(b, names[1]))
    ours, theirs = pair.a.labels.tokens, pair.b.labels.tokens
    changed = [i for i in sorted(pair.shared) if ours[i].data != theirs[i].data]
    renamed = _renamed(changed, pair.a, pair.b)
    changed = sorted({*changed} - {*renamed})
    gained, lost = sorted(ours.keys() - pair.shared), sorted(theirs.keys() - pair.shared)

    parts: dict[str, str] = {}
    for part, sentence in (*_changed_tokens(changed, renamed, pair), *changed_parts(pair)):
        parts.setdefault(part, sentence)
    if gained and lost:
        parts.setdefault("tokens", "Each has ids that the other lacks.")
    said = list(parts.values())
    for side, ids in ((pair.a, gained), (pair.b, lost)):
        if ids:
            number = so_many(len(ids), "id")
            said.append(f"Only {side.name} has {number}: {side.labels.some(ids, 3)}.")
    said = [*said, *(_example(pair) if parts else ()), *_changed_settings(pair)]

    extension: Literal["a", "b"] | None = None
    if (gained or lost) and not parts:
        extension = "a" if gained else "b"
    verdict: Verdict = "incompatible" if parts else "extension" if extension else "equivalent"
    keeps_ids = not changed and not lost
    return Comparison(verdict, extension, keeps_ids, (*renamed,), (*sorted(parts),), (*said,))


def _renamed(changed: Sequence[int], new: Side, old: Side) -> list[int]:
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
    changed: Sequence[int], renamed: Sequence[int], pair: Pair
) -> Iterator[tuple[str, str]]:
    for part, ids, what in (
        ("tokens", changed, f"{so_many(len(changed), 'id')} with another meaning"),
        ("added tokens", renamed, f"{so_many(len(renamed), 'spare special token')} renamed"),
    ):
        if ids:
            texts = (quote(side.labels.text(ids[0])) for side in (pair.a, pair.b))
            yield part, pair.contrast(f"{what}: {ids[0]} is", *texts)


def _example(pair: Pair) -> Iterator[str]:
    with suppress(Exception):  # a broken tokenizer may not encode, and the verdict stands
        sides = [(side.pretrained.spec.backend(), side.labels) for side in (pair.a, pair.b)]
        for text in PROBES:
            ours, theirs = (labels.cut(backend.encode(text).ids) for backend, labels in sides)
            if ours != theirs:
                yield pair.contrast(f"{quote(text)} is cut", ours, theirs)
                return


def _changed_settings(pair: Pair) -> Iterator[str]:
    """What leaves the ids of a text as they are."""
    ours, theirs = _settings(pair.a.pretrained), _settings(pair.b.pretrained)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield pair.contrast(f"{key} is", ours.get(key, "unset"), theirs.get(key, "unset"))
    templates = pair.a.pretrained.templates, pair.b.pretrained.templates
    if all(templates) and templates[0] != templates[1]:
        yield "The chat templates differ."
    elif any(templates) and not all(templates):
        yield f"Only {(pair.a if templates[0] else pair.b).name} has a chat template."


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
