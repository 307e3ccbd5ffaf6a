"""Make every id of a base an entry of its model. Loading renumbers those that are not."""

from typing import Any

from tokenloom.text.token_bytes import vocabulary_of


def pinned(spec: dict[str, Any]) -> dict[str, Any]:
    """Added tokens are entries at their ids, and each unused id has one that no text produces."""
    model, known = spec["model"], vocabulary_of(spec)
    listed = isinstance(model["vocab"], list)
    taken = set(range(len(model["vocab"])) if listed else known.values())
    added = {token["id"]: token["content"] for token in spec["added_tokens"]}
    missing = {
        index: added.get(index, f"<unused id {index}>")
        for index in range(max([*taken, *added], default=-1) + 1)
        if index not in taken
    }
    if not listed:
        entries = known | {text: index for index, text in missing.items()}
        return spec | {"model": model | {"vocab": entries}}
    # Each scores below any other way to spell its text, so the model itself never chooses it.
    worst = min(-1.0, *(score for _, score in model["vocab"]))
    rows = [[text, round(worst * len(text)) - 10.0] for text in missing.values()]
    return spec | {"model": model | {"vocab": [*model["vocab"], *rows]}}
