"""Put the census and the sampled metrics together into rows, totals and facts by tokenizer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tokenloom.measure.evaluation.census import Census, Sums
from tokenloom.measure.evaluation.fidelity import fidelity_sums
from tokenloom.measure.evaluation.figures import Terms, figures_of
from tokenloom.measure.evaluation.probes import describe_indentation, describe_numbers
from tokenloom.measure.evaluation.robustness import rewrite, robustness_sums
from tokenloom.measure.evaluation.subject import Subject
from tokenloom.measure.evaluation.vocabulary import describe_vocabulary, overlaps
from tokenloom.measure.evaluation.words import has_spaces, word_sums, words_in


def compare(subjects: Sequence[Subject], census: Census, terms: Terms) -> dict[str, Any]:
    sampled = {group: _measure_sample(subjects, each) for group, each in census.passages.items()}
    rows, totals = [], []
    for place, (subject, counts) in enumerate(zip(subjects, census.tokens, strict=True)):
        named, size = {"tokenizer": subject.name}, len(subject.tokens)
        total: Sums = Counter()
        for group, passages in census.passages.items():
            exact, sample = census.text[group] + counts.sums[group], sampled[group][place]
            exact["sample_passages"] = len(passages)
            if "sample_words" in sample:
                exact.update(spaced_words=exact["words"], spaced_tokens=exact["tokens"])
            sums = Counter({**exact, **sample})
            figures = figures_of(sums, counts.histograms.get(group), size, terms)
            rows.append(named | {"group": group} | figures)
            # Groups have samples of one size, so in a total each is scaled to its group's text.
            scale = exact["chars"] / sum(map(len, passages))
            total.update({**exact, **{key: round(value * scale) for key, value in sample.items()}})
        totals.append(named | figures_of(total, counts.histogram, size, terms))
    tokenizers = [
        {
            "tokenizer": subject.name,
            "model": subject.spec["model"]["type"],
            **size,
            "numbers": describe_numbers(subject),
            "indentation": describe_indentation(subject),
            **describe_vocabulary(subject, counts.histogram),
        }
        for subject, counts, size in zip(
            subjects, census.tokens, _sizes(subjects, totals, terms), strict=True
        )
    ]
    return {"rows": rows, "totals": totals, "tokenizers": tokenizers, "overlap": overlaps(subjects)}


def _measure_sample(subjects: Sequence[Subject], passages: Sequence[str]) -> list[Sums]:
    rewritten = rewrite(passages)
    words = words_in(passages) if has_spaces(passages) else None
    results = []
    for subject in subjects:
        sums = fidelity_sums(subject, passages)
        sums.update(robustness_sums(subject, passages, rewritten))  # + would drop what is negative
        if words is not None:
            sums.update(word_sums(subject, words))
        results.append(sums)
    return results


def _sizes(
    subjects: Sequence[Subject], totals: Sequence[dict[str, Any]], terms: Terms
) -> list[dict[str, Any]]:
    """Savings are against the smallest vocabulary that keeps the text. Losing text saves none."""
    sound = [
        (len(subject.tokens), total["tokens"], subject.name)
        for subject, total in zip(subjects, totals, strict=True)
        if not total["lossy"]
    ]
    _, tokens, baseline = min(sound, default=(0, 0, None))
    return [
        {
            "vocab_size": len(subject.tokens),
            "embedding_parameters": terms.hidden_size and terms.hidden_size * subject.id_limit,
            "baseline": baseline,
            "tokens_saved": None if total["lossy"] else tokens - total["tokens"],
            "saved_share": None if total["lossy"] else 1 - total["tokens"] / tokens,
        }
        for subject, total in zip(subjects, totals, strict=True)
    ]
