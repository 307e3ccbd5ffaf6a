"""The probe's `metrics.json`: bits per byte over the seeds, with their intervals."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypedDict

import numpy as np

from tokenloom.errors import UserError
from tokenloom.modelling.probe.plan import Candidate, Design
from tokenloom.modelling.probe.text import Survey
from tokenloom.runtime.manifest import FORMAT_VERSIONS


class Score(TypedDict):
    """What one model made of each group's test text."""

    bits: list[float]
    frequency_bits: list[float]
    seconds: float
    device: str


class ProbeFigures(TypedDict):
    """An interval is the half width of a 95% one, or None with one seed."""

    tokenizer: str
    bits_per_byte: float
    interval: float | None
    seeds: list[float]
    change: float
    change_interval: float | None
    frequency_bits_per_byte: float


class ProbeRow(ProbeFigures):
    group: str
    bytes: int


class ProbeTotal(ProbeFigures):
    exact: bool
    parameters: int
    steps: int
    trained_tokens: int
    trained_bytes: int
    flops: int
    seconds: float


class ProbeMetrics(TypedDict):
    format: str
    format_version: int
    model: dict[str, Any]
    equal: str
    device: str
    baseline: str
    mix: dict[str, float]
    passes: dict[str, float]
    read: dict[str, Any]
    rows: list[ProbeRow]
    totals: list[ProbeTotal]


def probe_metrics(
    candidates: Sequence[Candidate],
    scores: Sequence[Sequence[Score]],
    survey: Survey,
    design: Design,
    baseline: str,
    equal: str,
) -> ProbeMetrics:
    sizes = survey.test_bytes
    # For each tokenizer: by seed, the model's and the frequencies' bits per byte, by group.
    rates = {
        each.name: np.array([(s["bits"], s["frequency_bits"]) for s in own]) / [*sizes.values()]
        for each, own in zip(candidates, scores, strict=True)
    }
    if not all(np.isfinite(each).all() for each in rates.values()):
        raise UserError(f"Training diverged. Set learning_rate under {design.learning_rate:g}.")
    weights = [survey.shares.get(group, 0) for group in sizes]
    means = {name: np.average(each, -1, weights) for name, each in rates.items()}
    rows: list[ProbeRow] = []
    totals: list[ProbeTotal] = []
    for each, own in zip(candidates, scores, strict=True):
        for place, (group, size) in enumerate(sizes.items()):
            in_group = {name: rate[..., place] for name, rate in rates.items()}
            rows.append({**_figures(each.name, in_group, baseline), "group": group, "bytes": size})
        tokens = each.steps * design.batch_tokens
        totals.append(
            {
                **_figures(each.name, means, baseline),
                "exact": each.exact,
                "parameters": design.parameters(each.rows),
                "steps": each.steps,
                "trained_tokens": tokens,
                "trained_bytes": round(tokens / each.tokens_per_byte),
                "flops": tokens * design.flops_per_token(each.rows),
                "seconds": round(statistics.fmean(score["seconds"] for score in own), 1),
            }
        )
    most = max(total["trained_bytes"] for total in totals)
    return {
        "format": "tokenloom-probe-metrics",
        "format_version": FORMAT_VERSIONS["probe"],
        "model": asdict(design),
        "equal": equal,
        "device": scores[0][0]["device"],
        "baseline": baseline,
        "mix": survey.shares,
        "passes": {g: share * most / survey.sizes[g] for g, share in survey.shares.items()},
        "read": asdict(survey.tally),
        "rows": rows,
        "totals": totals,
    }


def interval(values: Sequence[float]) -> float | None:
    """Half the width of Student's 95% interval for their mean."""
    if (freedom := len(values) - 1) < 1:
        return None
    # The density of t is a power of the cosine of its angle, which is easy to sum.
    angles = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    t = math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angles[1:]))
    return t * statistics.stdev(values) / math.sqrt(len(values))


def _figures(name: str, rates: Mapping[str, np.ndarray], baseline: str) -> ProbeFigures:
    """A change is taken seed by seed, since models of one seed read the text in one order."""
    (own, by_frequency), base = rates[name].T, rates[baseline][:, 0]
    changes = (own - base) / base.mean()
    return {
        "tokenizer": name,
        "bits_per_byte": float(own.mean()),
        "interval": interval(own.tolist()),
        "seeds": own.tolist(),
        "change": float(changes.mean()),
        "change_interval": interval(changes.tolist()),
        "frequency_bits_per_byte": float(by_frequency.mean()),
    }
