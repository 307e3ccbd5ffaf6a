"""What the summary and the card both say of a model folder, from its manifest."""

from collections.abc import Mapping
from typing import Any


def what_changed(manifest: Mapping[str, Any]) -> str:
    before, after = manifest["vocab_size_before"], manifest["vocab_size"]
    new = len(manifest["new_ids"])
    if manifest["command"] == "extend" and not new:
        return f"Changed without a new token; every one of the {after:,} ids stays"
    if manifest["command"] == "extend":
        return f"Extended from {before:,} to {after:,} tokens; every old id stays"
    if manifest["command"] == "prune":
        return f"Pruned from {before:,} to {after:,} tokens"
    return f"Transplanted {after:,} tokens for {before:,}: {after - new:,} keep their rows"


def model_rows(manifest: Mapping[str, Any]) -> list[tuple[str, float, float]]:
    """Rows of (what, before, after)."""
    rows = [("vocabulary", manifest["vocab_size_before"], manifest["vocab_size"])]
    if weights := manifest["weights"]:
        rows.append(("parameters", weights["parameters_before"], weights["parameters_after"]))
    if (tuning := manifest["tuning"]) and tuning["base_bits_per_byte"] is not None:
        base = tuning["base_bits_per_byte"]
        rows.append(("bits per byte, mean rows", base, tuning["mean_bits_per_byte"]))
        rows.append(("bits per byte, tuned rows", base, tuning["tuned_bits_per_byte"]))
    return rows


def token_rows(manifest: Mapping[str, Any]) -> list[tuple[str, float, float]]:
    """The same for the tokens that each group's text takes, the largest group first."""
    rows = []
    for name, group in sorted(manifest["groups"].items(), key=lambda row: -row[1]["bytes"]):
        text = "held-out" if group["held_out_documents"] else "training"
        of = f" {name}" * (len(manifest["groups"]) > 1)
        before, after = group["before"], group["after"]
        rows.append((f"tokens of{of} {text} text", before["tokens"], after["tokens"]))
        if before["unknown_tokens"] or after["unknown_tokens"]:
            rows.append(("  unknown among them", before["unknown_tokens"], after["unknown_tokens"]))
    return rows


def cells(before: float, after: float) -> tuple[str, str, str]:
    shown = [f"{each:,}" if isinstance(each, int) else f"{each:.3f}" for each in (before, after)]
    return shown[0], shown[1], f"{after / before - 1:+.1%}" if before and after != before else ""


def training_advice(manifest: Mapping[str, Any]) -> str | None:
    new, tuning = len(manifest["new_ids"]), manifest["tuning"]
    if not manifest["weights"]:
        moved = new or manifest["command"] != "extend"
        return (
            "No weights were written, and the base's don't fit this tokenizer." if moved else None
        )
    if not new:
        return None
    rows = "The new row" if new == 1 else f"The {new:,} new rows"
    need = "needs" if new == 1 else "need"
    if tuning and tuning["steps"]:
        return (
            f"{rows} had {tuning['steps']:,} steps of tuning, and still {need} training with the "
            "rest of the model before it is as good as it was."
        )
    return f"{rows} {need} training before the model is as good as it was."
