"""Measure what a change of vocabulary does to a model, in the terms of that kind of model."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tokenloom.errors import UserError, first_line
from tokenloom.folder.model_manifest import EffectFigures, EffectRecord, Measure
from tokenloom.modelling.encoding import DocumentEncoder, Reader
from tokenloom.modelling.frozen import ModelKind, kind_of, load_frozen, size_of, why_not_runnable
from tokenloom.modelling.outputs import Outputs, halves
from tokenloom.modelling.passages import MeasuredText, mixed_sample, running_passages, sentences
from tokenloom.modelling.processes import current_processes
from tokenloom.modelling.stock_text import STOCK_SENTENCES, sentences_with
from tokenloom.tokenizer.files import Files

_MEASURES: dict[str, Measure] = {
    "embedder": "cosine",
    "classifier": "agreement",
    "tagger": "agreement",
}
SEARCHED_BYTES = 400_000
# The sample follows from the model's size and not from a clock, so a run's figures repeat.
_PARAMETERS_TIMES_TOKENS = {"cpu": 3.5e11, "other": 3e13}
FEWEST_TOKENS, MOST_TOKENS = 400, 12_000
_UNCHANGED_SHARE = 0.15
_FEWEST_CHANGED = 8
_MOST_TERMS = 200


class NotMeasured(Exception):
    """The base can't be measured here. The argument says why, after "because"."""


class OtherKind(NotMeasured):
    """The two models can't be compared on any machine."""


class Gauge:
    """The base's results on a sample of passages, to hold those of a changed model against."""

    def __init__(self, base: Reader, new: Reader, text: MeasuredText) -> None:
        """Choose the sample by where the two tokenizers differ, and run the base on it."""
        self._device = current_processes().device
        self.kind = _common_kind(base, new)
        for reader in (base, new):
            if obstacle := why_not_runnable(reader.name, self._device):
                raise NotMeasured(obstacle)
        self._new, self._source = new, text.source
        self._encoders = DocumentEncoder(base), DocumentEncoder(new)
        self._encoders[1].start_like(self._encoders[0])
        self._choose(text, size_of(base.name)[1])
        try:
            self._before = self._run(base, self._encoders[0])
        except Exception as error:  # a model's own code may raise anything
            cause = first_line(error).rstrip(".")
            raise NotMeasured(f"{base.name} doesn't run on text here ({cause})") from error
        if any(each.isnan().all() for each in self._before if self.kind.task != "tagger"):
            raise NotMeasured(f"{base.name} gives results that are not numbers")

    def measure(self) -> EffectRecord:
        """Load the new model as its files are now, and compare it with the base."""
        after = self._run(self._new, self._encoders[1])
        measure = _MEASURES.get(self.kind.task, "bits_per_byte")
        sums = np.array([_sums(measure, *pair) for pair in zip(self._before, after, strict=True)])
        if not np.isfinite(sums).all():
            raise UserError(
                "The new model gives results that are not numbers, where the base's are. "
                "This is a fault of tokenloom. Please report it."
            )
        if measure == "bits_per_byte":
            sums[:, 2] += self._lost_bits()
        changed = sums[: self._changed]
        # The terms' own sentences stand for no part of the corpus, so they have no weight in it.
        weighed = self._weights > 0
        return {
            "measure": measure,
            "task": self.kind.task,
            **_figures(measure, sums[weighed], self._weights[weighed]),
            "changed": _figures(measure, changed, np.ones(len(changed))) if len(changed) else None,
            "changed_documents": self._changed_documents,
            "text": self._source,
            "bytes": sum(len(passage.encode()) for passage in self._passages),
        }

    def _lost_bits(self) -> np.ndarray:
        """Unknown tokens are easy to predict, so text that is newly lost costs its own bits."""
        written = self._passages
        if self.kind.task == "seq2seq":
            written = [halves(passage)[1] for passage in written]
        before, after = (encode.unknown_bytes(written) for encode in self._encoders)
        lost: np.ndarray = np.maximum(after - before, 0)
        return 8 * lost

    def _run(self, reader: Reader, encode: DocumentEncoder) -> list[Tensor]:
        """The model is let go afterwards, so that two are never held at once."""
        return Outputs(load_frozen(reader.name, self._device), self.kind, encode)(self._passages)

    def _choose(self, text: MeasuredText, parameters: int) -> None:
        """Draw changed and unchanged passages apart, so that a rare change is measured well."""
        cut = running_passages if self.kind.task not in _MEASURES else sentences
        documents = mixed_sample(text.texts, text.shares, SEARCHED_BYTES)
        by_group = {
            group: [passage for document in texts for passage in cut(document)]
            for group, texts in text.texts.items()
        }
        pool = mixed_sample(by_group, text.shares, SEARCHED_BYTES, exact=True)
        if not pool:
            documents = pool = list(STOCK_SENTENCES)
            self._source = "built-in"
        self._changed_documents = round(float(np.mean(self._differ(documents))), 4)
        differ = self._differ(pool)
        changed = [passage for passage, differs in zip(pool, differ, strict=True) if differs]
        same = [passage for passage, differs in zip(pool, differ, strict=True) if not differs]

        work = _PARAMETERS_TIMES_TOKENS["cpu" if self._device.type == "cpu" else "other"]
        tokens = min(max(work / max(parameters, 1), FEWEST_TOKENS), MOST_TOKENS)
        # Where ids stay, a causal model's loss still varies, and so needs its share of the sample.
        share = max(len(same) / len(pool) if cut is running_passages else 0, _UNCHANGED_SHARE)
        drawn_same = self._first(same, tokens * (share if changed else 1))
        drawn = self._first(changed, tokens)
        extra: list[str] = []
        # `check` is asked about its corpus, and not about what that lacks.
        lacks_new_tokens = len(changed) < len(same) and self._source != "corpus"
        if len(changed) < _FEWEST_CHANGED and (text.terms or lacks_new_tokens):
            made = sentences_with(text.terms or self._new_terms())
            differing = zip(made, self._differ(made), strict=True)
            extra = self._first([each for each, differs in differing if differs], tokens)
        self._passages, self._changed = [*drawn, *extra, *drawn_same], len(drawn) + len(extra)
        weights = [len(changed) / max(len(drawn), 1), 0, len(same) / max(len(drawn_same), 1)]
        self._weights = np.repeat(weights, [len(drawn), len(extra), len(drawn_same)])

    def _new_terms(self) -> list[str]:
        """An even sample of the texts that only the new model has a token for."""
        old, new = (encode.token_bytes() for encode in self._encoders)
        texts = sorted({data.decode(errors="ignore").strip() for data in new - old} - {""})
        return texts[:: len(texts) // _MOST_TERMS + 1]

    def _differ(self, texts: Sequence[str]) -> list[bool]:
        before, after = (encode.spellings(texts) for encode in self._encoders)
        return [old != new for old, new in zip(before, after, strict=True)]

    def _first(self, passages: Iterable[str], tokens: float) -> list[str]:
        taken = []
        for passage in passages:
            taken.append(passage)
            if (tokens := tokens - len(self._encoders[0]([passage])[0]) - 2) <= 0:
                break
        return taken


def loss_of(effect: EffectRecord) -> float:
    """One figure for the harm done where ids changed. Lower is better."""
    figures = effect["changed"] or effect
    if effect["task"] == "seq2seq":  # it is fitted to the base, and so can't hope to beat it
        return abs(figures["after"] - figures["before"])
    if effect["measure"] == "bits_per_byte":
        return figures["after"]
    return figures.get("probability_change", 1 - figures["after"])


def _common_kind(base: Reader, new: Reader) -> ModelKind:
    try:
        kind, other = kind_of(Files(base.name)), kind_of(Files(new.name))
    except UserError as error:
        raise NotMeasured(str(error).rstrip(".")) from error
    if (kind.task, kind.outputs) != (other.task, other.outputs):
        names = (each.architecture.__name__ for each in (kind, other))
        raise OtherKind("a {} and this {} give results of different kinds".format(*names))
    return kind


def _sums(measure: Measure, before: Tensor, after: Tensor) -> tuple[float, float, float, float]:
    """A passage's size, and its totals: before, after, and of the changes in probability."""
    if measure == "bits_per_byte":
        return float(before[1]), float(before[0]), float(after[0]), 0
    if measure == "cosine":
        return 1, 1, float(functional.cosine_similarity(before.double(), after.double(), dim=0)), 0
    seen = ~before.isnan().any(-1)
    before, after = before[seen], after[seen].nan_to_num(0.0)  # a word that lost its tokens
    same = (before.argmax(-1) == after.argmax(-1)) & after.any(-1)
    moved = torch.abs(before - after).sum() / 2
    return len(before), len(before), float(same.sum()), float(moved)


def _figures(measure: Measure, sums: np.ndarray, weights: np.ndarray) -> EffectFigures:
    size, *totals = weights @ sums
    before, after, moved = (round(float(total / (size or 1)), 6) for total in totals)
    own = sums[sums[:, 0] > 0]
    each = own[:, 1:3] / own[:, :1] if len(own) else np.array([[before, after]])
    rises = (each[:, 1] - each[:, 0]) * (1 if measure == "bits_per_byte" else -1)
    worst_before, worst = (round(float(value), 6) for value in each[rises.argmax()])
    figures: EffectFigures = {
        "before": before,
        "after": after,
        "worst": worst,
        "worst_before": worst_before,
        "passages": len(sums),
    }
    if measure == "agreement":
        figures["probability_change"] = moved
    return figures
