"""Repeat a stored config exactly, though it was written before some corrections had keys."""

from typing import Any

from tokenloom.config.convert import is_null

# A stored config states every key, and people's own files don't.
_ALWAYS_STORED = {"base", "corpus", "counts", "mix", "specials", "chat", "threads"}


def with_former_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Where a stored config lacks a key that bears on its run, give it the behaviour it had."""
    if not values.keys() >= _ALWAYS_STORED:
        return values
    sections = {name: keys for name, keys in values.items() if isinstance(keys, dict)}
    mask = sections.get("specials", {}).get("mask")
    masked = not is_null(mask) and mask != "base"
    for section, key, former, applies in (
        ("specials", "mask_takes_space", False, masked),
        ("pre_tokenizer", "trim_offsets", False, masked and is_null(values["base"])),
        ("model", "both_forms", False, sections.get("model", {}).get("name") == "wordpiece"),
        ("chat", "require_ids", True, sections.get("chat", {}).get("name") == "mistral"),
    ):
        if applies and section in sections:
            sections[section].setdefault(key, former)
    return values
