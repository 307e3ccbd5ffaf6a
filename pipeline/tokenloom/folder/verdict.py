"""Say what a change did to a model: its figures, a plain verdict, and what to do next."""

import shlex

from tokenloom.folder.model_manifest import EffectFigures, EffectRecord, ModelManifest

FigureRow = tuple[str, float, float]
"""What was measured, and its value before and after adapting."""

_NAMES = {"bits_per_byte": "bits per byte", "cosine": "cosine", "agreement": "agreement"}
# The harm up to which a model is as good as it was, and up to which it is close.
_LIMITS = {"bits_per_byte": (0.005, 0.05), "cosine": (0.001, 0.02), "agreement": (0.002, 0.01)}
_TEXTS = {
    "held-out": "held-out text",
    "training": "text that the change was learned from",
    "built-in": "a few English sentences, as no corpus was given",
    "corpus": "the corpus",
}
_GRADES = ("as good as it was", "slightly changed", "clearly worse")


def effect_rows(effect: EffectRecord, untuned: EffectRecord | None = None) -> list[FigureRow]:
    """The mean on all text and where ids changed, and the worst passage."""
    name, changed = _NAMES[effect["measure"]], effect["changed"]
    rows: list[FigureRow] = []
    if untuned:
        rows.append((f"{name} before tuning", untuned["before"], untuned["after"]))
    rows.append((f"{name}, all text", effect["before"], effect["after"]))
    if changed:
        rows.append(("  where ids changed", changed["before"], changed["after"]))
    worst = max(filter(None, [effect, changed]), key=lambda each: _worst_harm(effect, each))
    rows.append(("  worst passage", worst["worst_before"], worst["worst"]))
    return rows


def grade(effect: EffectRecord) -> int:
    """From 0, as good as it was, to 2. The text whose ids changed decides."""
    harm = max(_harm(effect, each) for each in (effect, effect["changed"]) if each)
    return sum(harm > limit for limit in _LIMITS[effect["measure"]])


def verdict(effect: EffectRecord) -> str:
    """Two sentences: how the model fared, and on what text."""
    changed, level = effect["changed"], grade(effect)
    figures = changed or effect
    where = "Where ids changed, " if changed else "No ids changed, and "
    if effect["measure"] == "bits_per_byte":
        rise = figures["after"] / (figures["before"] or 1) - 1
        found = f"its bits per byte {'rose' if rise > 0 else 'fell'} by {abs(rise):.1%}"
    elif effect["measure"] == "cosine":
        found = f"its vectors have a mean cosine of {figures['after']:.4f} with the base's"
    else:
        found = (
            f"{1 - figures['after']:.1%} of its predictions changed, and their probabilities "
            f"moved by {figures.get('probability_change', 0):.3f} on average"
        )
    deaf = " Only its decoder was run, without input." if effect["task"] == "transcriber" else ""
    share = effect["changed_documents"]
    documents = f"the ids of {share:.1%} of its documents changed"
    if changed and not share:
        documents = "no ids changed there, so the new terms were put into sentences"
    return (
        f"The model is {_GRADES[level]}. {where}{found}. "
        f"Measured on {_TEXTS[effect['text']]}; {documents}.{deaf}"
    )


def next_step(manifest: ModelManifest, folder: str) -> str | None:
    """The command that would help most now, with its purpose."""
    effect, base = manifest["effect"], shlex.quote(f"base={folder}")
    if not effect:
        return None
    tuned = not manifest["new_rows"]["untuned_ids"] or bool(manifest["tuning"])
    tunable = manifest["new_ids"] and effect["task"] != "transcriber"
    carried = len(manifest["new_rows"]["untuned_ids"]) > manifest["new_rows"]["made"]
    if tunable and (grade(effect) or (carried and not tuned)):
        purpose = "Tune for longer" if tuned else "Train the new rows"
        out = shlex.quote(f"out={folder}-tuned" if folder != "." else "out=../tuned")
        return f"{purpose} with: tokenloom tune {base} corpus.path=TEXT tune.minutes=10 {out}"
    if manifest["command"] == "prune" and grade(effect):
        return "To lose less, prune again with more text, a larger vocab_size, or: scripts=auto"
    if effect["text"] != "held-out":
        new = shlex.quote(f"tokenizer={folder}")
        return (
            f"Measure it on your text with: tokenloom check {new} against=BASE weights=true "
            "corpus.path=TEXT"
        )
    return None


def _harm(effect: EffectRecord, figures: EffectFigures) -> float:
    if effect["measure"] == "bits_per_byte":
        return figures["after"] / (figures["before"] or 1) - 1
    return max(1 - figures["after"], figures.get("probability_change", 0) / 2)


def _worst_harm(effect: EffectRecord, figures: EffectFigures) -> float:
    rise = figures["worst"] - figures["worst_before"]
    return rise if effect["measure"] == "bits_per_byte" else -rise
