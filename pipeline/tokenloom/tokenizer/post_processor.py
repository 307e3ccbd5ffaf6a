"""The post-processor: the tokens that `encode` puts around a text."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.steps import Step

Wrapping = tuple[tuple[str, ...], tuple[str, ...]]
"""The tokens before a single text, and those after it."""


def wrapping_of(processors: Sequence[Step]) -> Wrapping:
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    for step in map(Step.to_json, processors):
        if "cls" in step:
            before, after = (step["cls"][0], *before), (*after, step["sep"][0])
        elif "single" in step:
            at = next(index for index, part in enumerate(step["single"]) if "Sequence" in part)
            before = _tokens(step, step["single"][:at]) + before
            after += _tokens(step, step["single"][at + 1 :])
    return before, after


def _tokens(step: Json, parts: list[Json]) -> tuple[str, ...]:
    named = (step["special_tokens"][part["SpecialToken"]["id"]] for part in parts)
    return tuple(token for entry in named for token in entry["tokens"])


def written_tokens(processors: Sequence[Step]) -> Iterator[tuple[str, int]]:
    """Each token that the post-processor names, with the id that it writes for it."""
    for step in map(Step.to_json, processors):
        yield from ((step[key][0], step[key][1]) for key in ("cls", "sep") if key in step)
        for entry in step.get("special_tokens", {}).values():
            yield from zip(entry["tokens"], entry["ids"], strict=False)


def build_processors(wrapping: Wrapping, ids: Mapping[str, int], *, segments: bool) -> list[Step]:
    """Steps that wrap a text so. With `segments` a pair is written as by BERT, else in a row."""
    before, after = wrapping
    if not before and not after:
        return []

    def parts(start: tuple[str, ...], text: str, type_id: int) -> list[Json]:
        return [
            *({"SpecialToken": {"id": token, "type_id": type_id}} for token in start),
            {"Sequence": {"id": text, "type_id": type_id}},
            *({"SpecialToken": {"id": token, "type_id": type_id}} for token in after),
        ]

    entries = {t: {"id": t, "ids": [ids[t]], "tokens": [t]} for t in before + after}
    single = parts(before, "A", 0)
    pair = single + parts(() if segments else before, "B", 1)
    return [Step.of("TemplateProcessing", single=single, pair=pair, special_tokens=entries)]


def rewritten(
    processors: Sequence[Step], names: Mapping[str, str], new_id: Callable[[str, int], int]
) -> list[Step]:
    """The same steps for tokens that have new `names`, and the ids `new_id(token, old_id)`."""

    def name(token: str) -> str:
        return names.get(token, token)

    def slot(part: Json) -> Json:
        token = part.get("SpecialToken")
        return {"SpecialToken": token | {"id": name(token["id"])}} if token else part

    def rewrite(step: Json) -> Step:
        step = step | {k: [name(step[k][0]), new_id(*step[k])] for k in ("cls", "sep") if k in step}
        if "special_tokens" in step:
            step["special_tokens"] = {
                name(key): {
                    "id": name(key),
                    "ids": list(map(new_id, entry["tokens"], entry["ids"])),
                    "tokens": list(map(name, entry["tokens"])),
                }
                for key, entry in step["special_tokens"].items()
            }
            step |= {key: list(map(slot, step[key])) for key in ("single", "pair")}
        return Step(step)

    return [rewrite(step.to_json()) for step in processors]
