"""Whether one tokenizer can stand in for another, and what differs.

The verdict rests on the two files' parts. Probe texts only supply an example.
"""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from tokenloom.errors import listed, plural, shortened
from tokenloom.measure.checks.finding import Finding, TokenLabels, quote
from tokenloom.protocol.specials import spare_tokens
from tokenloom.tokenizer.behaviour import Behaviour, behaviour_digest, behaviour_of
from tokenloom.tokenizer.files import Files
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.probes import PROBES
from tokenloom.tokenizer.spec import AddedToken
from tokenloom.tokenizer.steps import Step

Verdict = Literal["identical", "equivalent", "extension", "incompatible"]

_Differences = Iterator[tuple[str, str]]
"""A part's name, and a sentence. A part may come several times."""


@dataclass(frozen=True)
class TokenizerComparison:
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
    changes_rules: bool = False
    """Whether a part differs other than by growing, or by the new names in `renamed`."""


def compare(
    a: LoadedTokenizer, b: LoadedTokenizer, names: tuple[str, str] = ("A", "B")
) -> TokenizerComparison:
    """Compare two tokenizers. If one is to replace the other, `a` is the new one."""
    if replace(a, settings=b.settings) == b:
        return TokenizerComparison("identical", None, True, (), (), ())
    pair = _ComparedPair(_ComparedTokenizer(a, names[0]), _ComparedTokenizer(b, names[1]))
    ours, theirs = pair.a.labels.tokens, pair.b.labels.tokens
    changed = [i for i in sorted(pair.shared) if ours[i].data != theirs[i].data]
    renamed = _renamed(changed, pair.a, pair.b)
    changed = sorted({*changed} - {*renamed})
    gained, lost = sorted(ours.keys() - pair.shared), sorted(theirs.keys() - pair.shared)

    parts: dict[str, str] = {}
    rules = list(_changed_parts(pair))
    for part, sentence in (*_changed_tokens(changed, renamed, pair), *rules):
        parts.setdefault(part, sentence)
    if gained and lost:
        parts.setdefault("tokens", "Each has ids that the other lacks.")
    sentences = list(parts.values())
    for side, ids in ((pair.a, gained), (pair.b, lost)):
        if ids:
            number = plural(len(ids), "id")
            sentences.append(f"Only {side.name} has {number}: {side.labels.some(ids, 3)}.")
    sentences = [*sentences, *(_example(pair) if parts else ()), *_changed_settings(pair)]

    extension: Literal["a", "b"] | None = None
    if (gained or lost) and not parts:
        extension = "a" if gained else "b"
    verdict: Verdict = "incompatible" if parts else "extension" if extension else "equivalent"
    keeps_ids = not changed and not lost
    changes_rules = any(_changed_parts(pair.without(renamed))) if renamed else bool(rules)
    return TokenizerComparison(
        verdict, extension, keeps_ids, (*renamed,), (*sorted(parts),), (*sentences,), changes_rules
    )


def unmet(requirement: str, comparison: TokenizerComparison) -> Iterator[Finding]:
    """The finding, if the new tokenizer, `a`, falls short of what the key `require` asks."""
    if comparison.verdict in ("identical", "equivalent"):
        return
    if requirement == "same_ids" and comparison.keeps_ids and not comparison.changes_rules:
        return
    if not comparison.keeps_ids:
        message = "Ids of the other tokenizer are gone, or stand for other text."
    elif comparison.changes_rules:
        message = "The ids keep their meaning, but text is now encoded or decoded by other rules."
    else:
        message = "Text that has one of the new tokens gets other ids."
    remedy = "Make it from the other with tokenloom extend, which only adds, or train a new model."
    if requirement == "equivalent":
        remedy = "Use the other one, or pass require=same_ids to allow new tokens."
    yield Finding("changed-ids", "error", message, comparison.differences[0], remedy)


def fingerprints(source: object, pretrained: LoadedTokenizer | None) -> dict[str, str | None]:
    """The SHA-256 of `tokenizer.json`, as in a manifest, and one that equivalent ones share."""
    file = Files(source).fetch("tokenizer.json") if isinstance(source, str) else None
    return {
        "fingerprint": hashlib.sha256(file.read_bytes()).hexdigest() if file else None,
        "behaviour": behaviour_digest(pretrained.spec) if pretrained else None,
    }


class _ComparedTokenizer:
    def __init__(self, pretrained: LoadedTokenizer, name: str) -> None:
        self.pretrained, self.name = pretrained, name
        self.behaviour = behaviour_of(pretrained.spec)
        self.labels = TokenLabels(pretrained.spec.tokens)


class _ComparedPair:
    def __init__(self, a: _ComparedTokenizer, b: _ComparedTokenizer) -> None:
        self.a, self.b = a, b
        self.shared = a.labels.tokens.keys() & b.labels.tokens.keys()

    def without(self, ids: Sequence[int]) -> "_ComparedPair":
        """The same two, as if they had no such ids in common."""
        pair = _ComparedPair(self.a, self.b)
        pair.shared -= {*ids}
        return pair

    def has_grown(self, side: _ComparedTokenizer) -> bool:
        return len(side.labels.tokens) > len(self.shared)

    def contrast(self, subject: str, in_a: object, in_b: object) -> str:
        return f"{subject} {in_a} in {self.a.name}, and {in_b} in {self.b.name}."


def _renamed(changed: Sequence[int], new: _ComparedTokenizer, old: _ComparedTokenizer) -> list[int]:
    """Those of the changed ids that were spare special tokens, and only have a new name."""
    names = [{t.text for t in side.behaviour.added.values()} for side in (new, old)]
    spare = spare_tokens(old.pretrained) if changed else {}
    return [
        index
        for index in changed
        if index in new.behaviour.added
        and new.behaviour.added[index].text not in names[1]
        and index in spare
        and spare[index] not in names[0]
    ]


def _changed_tokens(
    changed: Sequence[int], renamed: Sequence[int], pair: _ComparedPair
) -> _Differences:
    for part, ids, what in (
        ("tokens", changed, f"{plural(len(changed), 'id')} with another meaning"),
        ("added tokens", renamed, f"{plural(len(renamed), 'spare special token')} renamed"),
    ):
        if ids:
            texts = (quote(side.labels.text(ids[0])) for side in (pair.a, pair.b))
            yield part, pair.contrast(f"{what}: {ids[0]} is", *texts)


def _example(pair: _ComparedPair) -> Iterator[str]:
    with suppress(Exception):  # a broken tokenizer may not encode, and the verdict stands
        sides = [(side.pretrained.spec.backend(), side.labels) for side in (pair.a, pair.b)]
        for text in PROBES:
            ours, theirs = (labels.cut(backend.encode(text).ids) for backend, labels in sides)
            if ours != theirs:
                yield pair.contrast(f"{quote(text)} is cut", ours, theirs)
                return


def _changed_settings(pair: _ComparedPair) -> Iterator[str]:
    """Describe the differences that leave the ids of a text as they are."""
    ours, theirs = _settings(pair.a.pretrained), _settings(pair.b.pretrained)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield pair.contrast(f"{key} is", ours.get(key, "unset"), theirs.get(key, "unset"))
    templates = pair.a.pretrained.templates, pair.b.pretrained.templates
    if all(templates) and templates[0] != templates[1]:
        yield "The chat templates differ."
    elif any(templates) and not all(templates):
        yield f"Only {(pair.a if templates[0] else pair.b).name} has a chat template."


def _settings(pretrained: LoadedTokenizer) -> dict[str, object]:
    spec = pretrained.spec
    trims = any(step.trim_offsets for step in spec.post_processors)
    settings = {role: quote(token) for role, token in pretrained.roles.items()} | {
        "model_max_length": pretrained.max_length,
        "model_input_names": f"[{', '.join(map(quote, pretrained.input_names))}]",
        "padding_side": pretrained.padding_side,
        "trim_offsets": trims and "set",
        "Saved truncation": spec.truncation is not None and f"at {spec.truncation:,}",
        "Saved padding": spec.padding and "set",
    }
    return {key: value for key, value in settings.items() if value}


def _changed_parts(pair: _ComparedPair) -> _Differences:
    """The parts in which the two differ, other than by one having more tokens."""
    a, b = pair.a.behaviour, pair.b.behaviour
    for part, ours, theirs in (
        ("normalizer", a.normalizer, b.normalizer),
        ("split", a.split, b.split),
        ("decoder", _decoder(a, pair.shared), _decoder(b, pair.shared)),
        ("model", (Step(a.options),), (Step(b.options),)),
    ):
        if ours != theirs:
            yield part, pair.contrast(f"The {part} is", _steps(ours, theirs), _steps(theirs, ours))
    for kind, left, right in zip(("A text", "A pair"), a.wrapping, b.wrapping, strict=True):
        if left != right:
            yield "post-processor", pair.contrast(f"{kind} becomes", f"[{left}]", f"[{right}]")
    if pair.a.pretrained.spec.model.kind == pair.b.pretrained.spec.model.kind:
        yield from _vocabulary(pair)
        yield from _ranking(pair)


def _vocabulary(pair: _ComparedPair) -> _Differences:
    a, b, labels = pair.a.behaviour, pair.b.behaviour, pair.a.labels
    added = (a.added.keys() | b.added.keys()) & pair.shared
    unlike = sorted(index for index in added if a.added.get(index) != b.added.get(index))
    for index in unlike[:1]:
        flags = _flags(a.added.get(index)), _flags(b.added.get(index))
        yield "added tokens", pair.contrast(f"{labels.one(index)} is", *flags)
    one_sided = set()
    for side, other in ((pair.a, b), (pair.b, a)):
        own = {index for index, _ in side.behaviour.entries - other.entries}
        # To put tokens after its added ones, an extension has to list those in its model.
        one_sided |= own - added if pair.has_grown(side) else own
    if ids := sorted(one_sided & pair.shared - {*unlike}):
        yield "tokens", f"The models list these differently: {labels.some(ids, 3)}."


def _ranking(pair: _ComparedPair) -> _Differences:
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


def _joined(side: _ComparedTokenizer, merge: Sequence[str]) -> str:
    return side.labels.cut(side.pretrained.spec.model.vocabulary.get(part, -1) for part in merge)


def _decoder(behaviour: Behaviour, shared: set[int]) -> tuple[Step, ...] | None:
    """The decoder, less the steps that only concern an added token which the other lacks."""
    added = behaviour.added
    own = [rf"\A{re.escape(added[i].text)}\z" for i in added.keys() - shared]
    steps = behaviour.decoder
    return steps and tuple(step for step in steps if step.regex not in own)


def _steps(steps: Sequence[Step] | None, others: Sequence[Step] | None) -> str:
    """Each step's type, with the settings that depart from the other's step of that type."""

    def described(step: Step) -> str:
        twins = [other for other in others or () if other.kind == step.kind]
        if step in twins or not twins:
            return step.kind
        ours, theirs = step.settings, twins[0].settings
        keys = [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]
        shown = (f"{key}={_departure(ours.get(key), theirs.get(key))}" for key in keys)
        return f"{step.kind}({', '.join(shown)})"

    return " + ".join(map(described, steps or ())) or "none"


def _departure(value: object, other: object) -> str:
    """Show a setting. A long pattern is shown from just before its first difference."""
    value, other = (next(iter(v.values())) if isinstance(v, dict) else v for v in (value, other))
    if not isinstance(value, str):
        return str(value).lower()
    same = next((i for i, (x, y) in enumerate(zip(value, str(other), strict=False)) if x != y), 0)
    start = max(same - 10, 0)
    return quote(("…" if start else "") + shortened(value[start:], 40))


def _flags(token: AddedToken | None) -> str:
    if token is None:
        return "an ordinary token"
    return f"an added token ({listed(token.flags) or 'plain'})"
