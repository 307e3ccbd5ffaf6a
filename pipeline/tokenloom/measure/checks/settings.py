"""What one call set, and saving then made permanent."""

from collections.abc import Iterator

from tokenloom.measure.checks.finding import Finding
from tokenloom.measure.checks.opening import Opened


def saved_settings(opened: Opened) -> Iterator[Finding]:
    spec = opened.pretrained.spec
    if truncation := spec["truncation"]:
        yield Finding(
            "saved-truncation",
            "error",
            "tokenizer.json silently cuts long texts wherever the tokenizers library reads it.",
            f"every text ends after {truncation['max_length']:,} tokens",
            'Set "truncation": null there, and model_max_length in tokenizer_config.json.',
        )
    if padding := spec["padding"]:
        fixed = isinstance(strategy := padding["strategy"], dict)
        yield Finding(
            "saved-padding",
            "warning",
            "tokenizer.json pads unasked wherever the tokenizers library reads it.",
            f"texts are filled with id {padding['pad_id']} up to "
            + (f"{strategy['Fixed']:,} tokens" if fixed else "the longest of their batch"),
            'Set "padding": null there.',
        )
    if dropout := spec["model"].get("dropout"):
        yield Finding(
            "saved-dropout",
            "error",
            "The same text gets other ids each time, at inference too.",
            f"each merge is skipped with chance {dropout:g}",
            'Set "dropout": null, and train through tokenloom.with_dropout.',
        )
