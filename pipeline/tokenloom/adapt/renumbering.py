"""Change the ids or the names of tokens in every part of a `tokenizer.json` at once."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenloom.text.parts import Step, chain, unchain

Spec = dict[str, Any]


def merged(model: Mapping[str, Any], left: str, right: str) -> str:
    """The token that a BPE's merge makes."""
    return left + right[len(model.get("continuing_subword_prefix") or "") :]


def with_only(spec: Spec, survivors: Sequence[int]) -> Spec:
    """`survivors` are old ids, in their new order. Added tokens must be in the model's vocab."""
    new_id = {old: new for new, old in enumerate(survivors)}
    model = dict(spec["model"])
    if model["type"] == "Unigram":
        model["vocab"] = [model["vocab"][old] for old in survivors]
        model["unk_id"] = new_id.get(model["unk_id"])
    else:
        vocab = {token: new_id[old] for token, old in model["vocab"].items() if old in new_id}
        model["vocab"] = vocab
        if "merges" in model:
            model["merges"] = [
                [left, right]
                for left, right in model["merges"]
                if left in vocab and right in vocab and merged(model, left, right) in vocab
            ]
    added = [token | {"id": new_id[token["id"]]} for token in spec["added_tokens"]]
    return _with_references(spec | {"model": model, "added_tokens": added}, new_id, {})


def with_names(spec: Spec, names: Mapping[str, str]) -> Spec:
    """`names` goes from old to new. No merge may mention those tokens."""
    model = dict(spec["model"])
    if model["type"] == "Unigram":
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {names.get(token, token): index for token, index in model["vocab"].items()}
        model["unk_token"] = names.get(model["unk_token"], model["unk_token"])
    added = [
        token | {"content": names.get(token["content"], token["content"])}
        for token in spec["added_tokens"]
    ]
    return _with_references(spec | {"model": model, "added_tokens": added}, {}, names)


def referenced_ids(spec: Spec) -> set[int]:
    """The ids that the post-processor and padding write."""
    found = {spec["padding"]["pad_id"]} if spec.get("padding") else set()
    for step in unchain(spec["post_processor"], "processors"):
        found |= {step[key][1] for key in ("cls", "sep") if key in step}
        found |= {i for entry in step.get("special_tokens", {}).values() for i in entry["ids"]}
    return found


def _with_references(spec: Spec, ids: Mapping[int, int], names: Mapping[str, str]) -> Spec:
    def name(token: str) -> str:
        return names.get(token, token)

    def number(old: int) -> int:
        return ids.get(old, old)

    def slot(part: Step) -> Step:
        token = part.get("SpecialToken")
        return {"SpecialToken": token | {"id": name(token["id"])}} if token else part

    def follow(step: Step) -> Step:
        step = step | {
            k: [name(step[k][0]), number(step[k][1])] for k in ("cls", "sep") if k in step
        }
        if "special_tokens" not in step:
            return step
        entries = {
            name(key): {
                "id": name(key),
                "ids": list(map(number, entry["ids"])),
                "tokens": list(map(name, entry["tokens"])),
            }
            for key, entry in step["special_tokens"].items()
        }
        slots = {key: list(map(slot, step[key])) for key in ("single", "pair")}
        return step | slots | {"special_tokens": entries}

    steps = [follow(step) for step in unchain(spec["post_processor"], "processors")]
    if padding := spec.get("padding"):
        padding = padding | {
            "pad_id": number(padding["pad_id"]),
            "pad_token": name(padding["pad_token"]),
        }
    return spec | {"post_processor": chain(steps, "processors"), "padding": padding}
