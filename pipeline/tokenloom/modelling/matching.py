"""Tune rows without labels: the model on the new tokens is fitted to the base on the old ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from tokenloom.modelling.encoding import DocumentEncoder, Encoded, Reader, aligned
from tokenloom.modelling.frozen import ModelKind, load_frozen, text_encoder
from tokenloom.modelling.new_rows import Gradients, NewRows
from tokenloom.modelling.optimizer import Rates
from tokenloom.modelling.outputs import (
    decoder_start,
    input_limit,
    log_chances,
    padded,
    pooled,
    probabilities,
)
from tokenloom.modelling.processes import Processes
from tokenloom.modelling.snippets import Snippets

REACHES = (4, 12)
"""The tokens on each side of a new one, in turn from step to step."""
# What a text's result counts for, beside 1 for each token's state.
VECTOR_WEIGHT = 100.0
PREDICTION_WEIGHT = 10.0
CHANCE_WEIGHT = 0.1


@dataclass(frozen=True)
class _Run:
    """What one model made of a batch."""

    states: Tensor
    mask: Tensor
    result: Tensor
    """The texts' vectors, the predictions, or the log probabilities of the decoder's tokens."""


@dataclass(frozen=True)
class StateMatching:
    """The `Lesson` of any model but a causal one."""

    kind: ModelKind
    teacher: Reader
    student: Reader
    snippets: Snippets
    tokens_per_step: int
    # Both sides round alike, and by far less than a new row is off.
    halved = True
    rates = Rates(first=0.08, slowing_steps=40)

    @property
    def steps_per_pass(self) -> float:
        return math.inf  # the teacher labels any text, so a small one is not learned by heart

    def contents(self) -> list[bytes]:
        return [self.teacher.name.encode(), "\n".join(self.snippets.sentences).encode()]

    def start(self, new: NewRows, processes: Processes) -> Gradients:
        teacher = load_frozen(self.teacher.name, processes.device, halved=self.halved)
        encoders = DocumentEncoder(self.teacher), DocumentEncoder(self.student)
        loss = MatchingLoss(self.kind, teacher, encoders, new)

        def gradients(rows: Sequence[Tensor], step: int) -> list[Tensor]:
            reach = REACHES[step % len(REACHES)]
            count = max(self.tokens_per_step // (2 * reach + 1), 1)
            texts = self.snippets.draw(count * processes.size, reach, encoders[1], step)
            return loss.gradients(rows, texts[processes.rank :: processes.size])

        return gradients


class MatchingLoss:
    """The loss between a teacher, which reads the old tokens, and the model being tuned."""

    def __init__(
        self,
        kind: ModelKind,
        teacher: PreTrainedModel,
        encoders: tuple[DocumentEncoder, DocumentEncoder],
        new: NewRows,
    ) -> None:
        """`encoders` are the teacher's and the model's."""
        self._kind, self._teacher, self._encoders, self._new = kind, teacher, encoders, new

    def gradients(self, rows: Sequence[Tensor], texts: Sequence[str]) -> list[Tensor]:
        limit = input_limit(self._teacher)
        old, new = (encode.inputs(texts, limit) for encode in self._encoders)
        with torch.no_grad():
            wanted = self._run(self._teacher, old, self._encoders[0].without)
        return self._new.gradients(
            rows, lambda: self._loss(wanted, self._run(self._new.model, new, ()), old, new)
        )

    def _run(self, model: PreTrainedModel, inputs: list[Encoded], without: Sequence[int]) -> _Run:
        batch, task = padded(model, [each.ids for each in inputs]), self._kind.task
        mask = batch["attention_mask"]
        if task in ("classifier", "tagger"):
            if getattr(model.config, "pad_token_id", None) is None:
                model.config.pad_token_id = 0  # what `padded` wrote
            output = model(**batch, output_hidden_states=True)
            layers = output.get("hidden_states") or output.decoder_hidden_states
            return _Run(layers[-1].float(), mask, probabilities(model, output.logits))
        states = text_encoder(model)(**batch).last_hidden_state
        if task == "embedder":
            return _Run(states.float(), mask, pooled(states.float(), mask, self._kind.pooling))
        written = [[decoder_start(model), *each.ids] for each in _to_write(inputs)]
        read = {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}
        return _Run(states.float(), mask, log_chances(model, written, without, **read))

    def _loss(self, wanted: _Run, got: _Run, old: list[Encoded], new: list[Encoded]) -> Tensor:
        task = self._kind.task
        olds, news = _runs(old, new, wanted.states.device)
        if task == "tagger":  # it reads a word's first piece
            olds, news = _first(olds), _first(news)
        target, states = _means(olds) @ wanted.states, _means(news) @ got.states
        variance = wanted.states[wanted.mask.bool()].var(0).sum().nan_to_num(1.0) + 1e-8
        loss = (states - target).square().sum() / variance
        if task == "embedder":
            cosines = functional.cosine_similarity(got.result, wanted.result)
            return loss + VECTOR_WEIGHT * (1 - cosines).sum()
        if task == "classifier":
            return loss + PREDICTION_WEIGHT * _distance(got.result, wanted.result)
        if task == "tagger":
            return loss + PREDICTION_WEIGHT * _distance(news @ got.result, olds @ wanted.result)
        # The rows are the decoder's outputs too: a new token is to be as likely as its pieces were.
        olds, news = _runs(_to_write(old), _to_write(new), loss.device)
        chances, target = news @ got.result[..., None], olds @ wanted.result[..., None]
        return loss + CHANCE_WEIGHT * functional.huber_loss(chances, target, reduction="sum")


def _to_write(inputs: list[Encoded]) -> list[Encoded]:
    """What a decoder writes after each input: half of the time that text, and else another."""
    half = len(inputs) // 2
    return [*inputs[:half], *inputs[half + 1 :], *inputs[half : half + 1]]


def _runs(old: list[Encoded], new: list[Encoded], device: torch.device) -> tuple[Tensor, Tensor]:
    """For each side, a matrix for each text with a 1 where an aligned run holds a place."""
    runs = [list(aligned(before, after)) for before, after in zip(old, new, strict=True)]
    sides = []
    for side, inputs in enumerate((old, new)):
        matrix = torch.zeros(len(runs), max(map(len, runs)), max(len(e.ids) for e in inputs))
        for text, pairs in enumerate(runs):
            for run, pair in enumerate(pairs):
                matrix.numpy()[text, run, pair[side]] = 1
        sides.append(matrix.to(device))
    return sides[0], sides[1]


def _first(runs: Tensor) -> Tensor:
    return runs * (runs.cumsum(-1) == 1)


def _means(runs: Tensor) -> Tensor:
    return runs / runs.sum(-1, keepdim=True).clamp(min=1)


def _distance(got: Tensor, wanted: Tensor) -> Tensor:
    """Hellinger's, squared: unlike a divergence it is bounded, so no odd snippet rules a step."""
    return ((got + 1e-8).sqrt() - (wanted + 1e-8).sqrt()).square().sum()
