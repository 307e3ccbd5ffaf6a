"""Give each tokenizer's model the same compute, and its text as ids."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenloom.config.probing import ProbeConfig
from tokenloom.corpus.batches import text_array
from tokenloom.encode.encoder import Encoded
from tokenloom.errors import UserError
from tokenloom.measure.evaluation.metrics import LOSSY_SHARE
from tokenloom.measure.evaluation.sampled import fidelity_sums
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer
from tokenloom.modelling.probe.text import Survey

MLP_WIDTH = 3
SPARE_TEXT = 1.1
"""So much more is drawn than the test text's tokens suggest is needed."""
_LEAST_STEPS = 2


@dataclass(frozen=True)
class Design:
    """A model and its training, but for the vocabulary, the text and the seed."""

    hidden_size: int
    layers: int
    sequence_length: int
    batch_tokens: int
    learning_rate: float

    @classmethod
    def of(cls, config: ProbeConfig) -> "Design":
        width, length, batch = config.hidden_size, config.sequence_length, config.batch_tokens
        if width % 2:
            raise UserError(f"hidden_size={width} is odd. Use {width + 1}.")
        if batch % length:
            raise UserError(
                f"batch_tokens={batch} is not a multiple of sequence_length={length}. "
                f"Use batch_tokens={max(batch // length, 1) * length}."
            )
        return cls(width, config.layers, length, batch, config.learning_rate or 0.64 / width)

    def parameters(self, rows: int) -> int:
        """Those of its matrices. The head is the embedding."""
        return self.hidden_size * (rows + self.layers * (4 + 3 * MLP_WIDTH) * self.hidden_size)

    def flops_per_token(self, rows: int) -> int:
        """Forward and backward, with causal attention."""
        return 6 * (self.parameters(rows) + self.layers * self.sequence_length * self.hidden_size)


@dataclass(frozen=True)
class Candidate:
    """One tokenizer's part of the plan. The id `rows` stands before each passage."""

    name: str
    rows: int
    steps: int
    tokens_per_byte: float
    """On the training text, with the ids between passages."""
    exact: bool
    """Whether it gives all of the test text back."""
    file: Path
    """Has the training passages' `ids` and `ends`, and `test0` and so on for the groups."""
    digest: str


def text_needed(
    tokenizers: Sequence[EvaluatedTokenizer], survey: Survey, design: Design, config: ProbeConfig
) -> float:
    """The bytes that the model which gets furthest on the budget will read."""
    costs, sizes = [], survey.test_bytes
    for tokenizer in tokenizers:
        _refuse_lossy(tokenizer, survey)
        rates = {
            g: len(_encoded(tokenizer, text).ids) / sizes[g] for g, text in survey.test.items()
        }
        costs.append(survey.mean(rates) * design.flops_per_token(tokenizer.id_limit))
    return config.budget * (max(costs) / min(costs) if config.equal == "compute" else 1)


def plan_candidates(
    tokenizers: Sequence[EvaluatedTokenizer],
    passages: Sequence[str],
    survey: Survey,
    design: Design,
    config: ProbeConfig,
    folder: Path,
) -> list[Candidate]:
    """Encode the text into `folder`, and give each model as many steps as the budget buys."""
    size, files, rates, digests = sum(len(each.encode()) for each in passages), [], [], []
    for place, tokenizer in enumerate(tokenizers):
        arrays = _encoded(tokenizer, passages)._asdict()
        for group, texts in enumerate(survey.test.values()):
            arrays[f"test{group}"] = _encoded(tokenizer, texts).ids
        files.append(folder / f"{place}.npz")
        np.savez(files[-1], **arrays)
        rates.append(len(arrays["ids"]) / size)
        digests.append(hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays.values()))))
    tokens = config.budget * np.array(rates)
    if config.equal == "compute":
        costs = np.array([design.flops_per_token(each.id_limit) for each in tokenizers])
        tokens = max(tokens * costs) / costs
    steps = [round(each / design.batch_tokens) for each in tokens.tolist()]
    if min(steps) < _LEAST_STEPS:
        raise UserError("budget buys under two steps. Raise it, or lower batch_tokens.")
    return [
        Candidate(each.name, each.id_limit, own, rate, _is_exact(each, survey), file, d.hexdigest())
        for each, own, rate, file, d in zip(tokenizers, steps, rates, files, digests, strict=True)
    ]


def _encoded(tokenizer: EvaluatedTokenizer, passages: Sequence[str]) -> Encoded:
    encoded = tokenizer.encoder.encode(text_array([each.encode() for each in passages]))
    starts = encoded.ends - encoded.lengths
    ids = np.insert(encoded.ids.astype(np.int32), starts, tokenizer.id_limit)
    return Encoded(ids, np.cumsum(encoded.lengths + 1))


def _refuse_lossy(tokenizer: EvaluatedTokenizer, survey: Survey) -> None:
    for group, passages in survey.test.items():
        sums = fidelity_sums(tokenizer, passages)
        if (lost := sums["lost_chars"] / max(sums["visible_chars"], 1)) >= LOSSY_SHARE:
            where = f" of {group}" if len(survey.test) > 1 else ""
            raise UserError(
                f"{tokenizer.name} loses {lost:.0%} of the characters{where}, which would flatter "
                "its bits per byte. Leave it out of tokenizers."
            )


def _is_exact(tokenizer: EvaluatedTokenizer, survey: Survey) -> bool:
    """A passage's margins don't count, since many tokenizers drop a space before a text."""
    passages = [passage.strip() for group in survey.test.values() for passage in group]
    return fidelity_sums(tokenizer, passages)["exact_passages"] == len(passages)
