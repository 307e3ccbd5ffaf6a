"""What the same text costs in each language."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tokenloom.corpus.batches import Batch, text_array
from tokenloom.corpus.parallel import Parallel
from tokenloom.measure.evaluation.census import Census, TokenCounts
from tokenloom.measure.evaluation.fidelity import fidelity_sums
from tokenloom.measure.evaluation.figures import Terms, loss_of, ratio
from tokenloom.measure.evaluation.subject import Subject


def parallel_batches(parallel: Parallel) -> Iterator[Batch]:
    """Each language is a group, and each line a document."""
    for language, lines in parallel.lines.items():
        yield Batch(language, text_array([line.encode() for line in lines]))


def fairness_of(
    subject: Subject, counts: TokenCounts, census: Census, english: str | None, terms: Terms
) -> dict[str, Any]:
    """Without English, costs are held against the cheapest language that isn't lost."""
    tokens = {language: counts.sums[language]["tokens"] for language in census.text}
    losses = {
        language: loss_of(counts.sums[language] + fidelity_sums(subject, passages))
        for language, passages in census.passages.items()
    }
    reference = english or min(tokens, key=lambda each: (losses[each]["lossy"], tokens[each]))
    worst = max(tokens, key=tokens.__getitem__)
    return {
        "tokenizer": subject.name,
        "reference": reference,
        "worst_language": worst,
        "worst_ratio": ratio(tokens[worst], tokens[reference]),
        "max_min_ratio": ratio(tokens[worst], min(tokens.values())),
        "gini": gini(list(tokens.values())),
        "lossy_languages": [language for language in tokens if losses[language]["lossy"]],
        "languages": [
            {
                "language": language,
                "tokens": count,
                "ratio": ratio(count, tokens[reference]),
                "price": terms.price(count),
                **losses[language],
            }
            for language, count in tokens.items()
        ],
    }


def gini(costs: Sequence[int]) -> float | None:
    differences = int(np.abs(np.subtract.outer(costs, costs)).sum())
    return ratio(differences, 2 * len(costs) * sum(costs))
