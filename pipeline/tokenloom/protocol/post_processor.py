"""What `encode` puts around a text."""

from collections.abc import Mapping
from typing import Any

from tokenloom.config.schema import SpecialsConfig
from tokenloom.text.parts import Step, chain, unchain

Wrapping = tuple[tuple[str, ...], tuple[str, ...]]
"""The tokens before a single text, and those after it."""


def wanted_wrapping(config: SpecialsConfig, roles: Mapping[str, str]) -> Wrapping:
    if config.cls and config.sep:
        return (config.cls,), (config.sep,)
    before = (roles["bos_token"],) if config.add_bos else ()
    return before, (roles["eos_token"],) if config.add_eos else ()


def wrapping_of(processor: Step | None) -> Wrapping:
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    for step in unchain(processor, "processors"):
        if "cls" in step:
            before, after = (step["cls"][0], *before), (*after, step["sep"][0])
        elif "single" in step:
            at = next(index for index, part in enumerate(step["single"]) if "Sequence" in part)
            before = _tokens(step, step["single"][:at]) + before
            after += _tokens(step, step["single"][at + 1 :])
    return before, after


def _tokens(step: Step, parts: list[Any]) -> tuple[str, ...]:
    named = (step["special_tokens"][part["SpecialToken"]["id"]] for part in parts)
    return tuple(token for entry in named for token in entry["tokens"])


def build_processor(wrapping: Wrapping, ids: Mapping[str, int], *, segments: bool) -> Step | None:
    """With `segments`, a pair is written as BERT writes it; without, as two texts in a row."""
    before, after = wrapping
    if not before and not after:
        return None

    def parts(start: tuple[str, ...], text: str, type_id: int) -> list[Step]:
        return [
            *({"SpecialToken": {"id": token, "type_id": type_id}} for token in start),
            {"Sequence": {"id": text, "type_id": type_id}},
            *({"SpecialToken": {"id": token, "type_id": type_id}} for token in after),
        ]

    return {
        "type": "TemplateProcessing",
        "single": parts(before, "A", 0),
        "pair": parts(before, "A", 0) + parts(() if segments else before, "B", 1),
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in before + after
        },
    }


def renumbered(processor: Step | None, ids: Mapping[str, int]) -> Step | None:
    """A base's post-processor with the new ids of its tokens."""
    steps = []
    for step in unchain(processor, "processors"):
        step = step | {
            key: [step[key][0], ids[step[key][0]]] for key in ("cls", "sep") if key in step
        }
        if "special_tokens" in step:
            step["special_tokens"] = {
                name: entry | {"ids": [ids[token] for token in entry["tokens"]]}
                for name, entry in step["special_tokens"].items()
            }
        steps.append(step)
    return chain(steps, "processors")
