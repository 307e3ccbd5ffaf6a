"""Turn the sums over a text into the figures of `metrics.json`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tokenloom.corpus.parallel import Parallel
from tokenloom.measure.evaluation import records
from tokenloom.measure.evaluation.sampled import REWRITES, fidelity_sums, sample_sums
from tokenloom.measure.evaluation.stats import (
    PASSAGE_CHARS,
    CorpusStats,
    Sums,
    TokenCounts,
    collect_stats,
    parallel_batches,
)
from tokenloom.measure.evaluation.tokenizer import EvaluatedTokenizer
from tokenloom.measure.evaluation.vocabulary import describe_vocabulary, overlaps
from tokenloom.runtime.manifest import FORMAT_VERSIONS

RENYI_ALPHA = 2.5
LOSSY_SHARE = 0.01

_SUMS = (
    *("documents", "bytes", "chars", "words", "tokens", "unknown_tokens", "special_tokens"),
    *("fallback_tokens", "partial_tokens", "multibyte_chars", "cut_chars"),
)


@dataclass(frozen=True)
class Usage:
    """The size of the user's model and the price of its tokens, as far as they are given."""

    context_window: int
    hidden_size: int | None
    price_per_million: float | None

    def price(self, tokens: int) -> float | None:
        return None if self.price_per_million is None else tokens * self.price_per_million / 1e6


def build_metrics(
    tokenizers: Sequence[EvaluatedTokenizer],
    stats: CorpusStats,
    text: records.TextRecord,
    parallel: Parallel | None,
    usage: Usage,
    threads: int,
) -> records.Metrics:
    """The contents of `metrics.json`. Fairness is measured on `parallel`, if that is given."""
    rows, totals = _rows_and_totals(tokenizers, stats, usage)
    passages = [passage for group in stats.passages.values() for passage in group]
    fairness = []
    if parallel:
        languages = stats
        if text["source"] != "parallel":
            languages = collect_stats(tokenizers, parallel_batches(parallel), threads)
        fairness = [
            _fairness(tokenizer, counts, languages, parallel.english, usage)
            for tokenizer, counts in zip(tokenizers, languages.tokens, strict=True)
        ]
    return {
        "format": "tokenloom-metrics",
        "format_version": FORMAT_VERSIONS["evaluation"],
        "context_window": usage.context_window,
        "hidden_size": usage.hidden_size,
        "price_per_million": usage.price_per_million,
        "text": text,
        "sample": {
            "passages": len(passages),
            "chars": sum(map(len, passages)),
            "max_passage_chars": PASSAGE_CHARS,
        },
        "rows": rows,
        "totals": totals,
        "tokenizers": _facts(tokenizers, stats, totals, usage),
        "overlap": overlaps(tokenizers),
        "parallel": _parallel_record(parallel) if parallel else None,
        "fairness": fairness,
    }


def _rows_and_totals(
    tokenizers: Sequence[EvaluatedTokenizer], stats: CorpusStats, usage: Usage
) -> tuple[list[records.GroupFigures], list[records.Figures]]:
    """Each tokenizer's figures for each group, and over all groups."""
    sampled = {group: sample_sums(tokenizers, each) for group, each in stats.passages.items()}
    rows, totals = [], []
    for place, (tokenizer, counts) in enumerate(zip(tokenizers, stats.tokens, strict=True)):
        named, size = {"tokenizer": tokenizer.name}, len(tokenizer.tokens)
        total: Sums = Counter()
        for group, passages in stats.passages.items():
            exact, sample = stats.text[group] + counts.sums[group], sampled[group][place]
            exact["sample_passages"] = len(passages)
            if "sample_words" in sample:
                exact.update(spaced_words=exact["words"], spaced_tokens=exact["tokens"])
            sums = Counter({**exact, **sample})
            figures = _figures(sums, counts.histograms.get(group), size, usage)
            rows.append(named | {"group": group} | figures)
            # Groups have samples of one size, so in a total each is scaled to its group's text.
            scale = exact["chars"] / sum(map(len, passages))
            total.update({**exact, **{key: round(value * scale) for key, value in sample.items()}})
        totals.append(named | _figures(total, counts.histogram, size, usage))
    return cast(list[records.GroupFigures], rows), cast(list[records.Figures], totals)


def _facts(
    tokenizers: Sequence[EvaluatedTokenizer],
    stats: CorpusStats,
    totals: Sequence[records.Figures],
    usage: Usage,
) -> list[records.TokenizerFacts]:
    """Describe each tokenizer. Savings are against the smallest one that keeps the text."""
    lossless = [
        (len(tokenizer.tokens), total["tokens"], tokenizer.name)
        for tokenizer, total in zip(tokenizers, totals, strict=True)
        if not total["lossy"]
    ]
    _, tokens, baseline = min(lossless, default=(0, 0, None))
    return [
        {
            "tokenizer": tokenizer.name,
            "model": tokenizer.spec.model.kind,
            "vocab_size": len(tokenizer.tokens),
            "embedding_parameters": usage.hidden_size and usage.hidden_size * tokenizer.id_limit,
            "baseline": baseline,
            "tokens_saved": None if total["lossy"] else tokens - total["tokens"],
            "saved_share": None if total["lossy"] else 1 - total["tokens"] / tokens,
            **describe_vocabulary(tokenizer, counts.histogram),
        }
        for tokenizer, counts, total in zip(tokenizers, stats.tokens, totals, strict=True)
    ]


def _parallel_record(parallel: Parallel) -> records.ParallelRecord:
    return {
        "english": parallel.english,
        "aligned": parallel.aligned,
        "lines": {language: len(lines) for language, lines in parallel.lines.items()},
        "ignored": list(parallel.ignored),
    }


def _fairness(
    tokenizer: EvaluatedTokenizer,
    counts: TokenCounts,
    stats: CorpusStats,
    english: str | None,
    usage: Usage,
) -> records.Fairness:
    """What the text costs in each language, against English or the cheapest one that is kept."""
    tokens = {language: counts.sums[language]["tokens"] for language in stats.text}
    losses = {
        language: _loss(counts.sums[language] + fidelity_sums(tokenizer, passages))
        for language, passages in stats.passages.items()
    }
    reference = english or min(tokens, key=lambda each: (losses[each]["lossy"], tokens[each]))
    worst = max(tokens, key=tokens.__getitem__)
    return {
        "tokenizer": tokenizer.name,
        "reference": reference,
        "worst_language": worst,
        "worst_ratio": records.ratio(tokens[worst], tokens[reference]),
        "max_min_ratio": records.ratio(tokens[worst], min(tokens.values())),
        "gini": _gini(list(tokens.values())),
        "lossy_languages": [language for language in tokens if losses[language]["lossy"]],
        "languages": [
            {
                "language": language,
                "tokens": count,
                "ratio": records.ratio(count, tokens[reference]),
                "price": usage.price(count),
                **losses[language],
            }
            for language, count in tokens.items()
        ],
    }


def _gini(costs: Sequence[int]) -> float | None:
    differences = int(np.abs(np.subtract.outer(costs, costs)).sum())
    return records.ratio(differences, 2 * len(costs) * sum(costs))


def _figures(
    sums: Sums, histogram: np.ndarray | None, vocab_size: int, usage: Usage
) -> dict[str, object]:
    tokens, window = sums["tokens"], usage.context_window
    spaced_words, spaced_tokens = sums["spaced_words"], sums["spaced_tokens"]
    used = None if histogram is None else histogram[histogram > 0]
    return {
        **{key: sums[key] for key in _SUMS},
        "bytes_per_token": records.ratio(sums["bytes"], tokens),
        "chars_per_token": records.ratio(sums["chars"], tokens),
        "fertility": records.ratio(spaced_tokens, spaced_words),
        "whole_words": records.ratio(sums["one_token_words"], sums["sample_words"]),
        "context_chars": window * sums["chars"] // tokens if tokens else None,
        "context_words": window * spaced_words // spaced_tokens if spaced_tokens else None,
        "renyi_efficiency": None if used is None else _renyi_efficiency(used, vocab_size),
        "vocabulary_use": None if used is None else len(used) / vocab_size,
        "price": usage.price(tokens),
        "unknown_share": records.ratio(sums["unknown_tokens"], tokens),
        "fallback_share": records.ratio(sums["fallback_tokens"], tokens),
        "partial_share": records.ratio(sums["partial_tokens"], tokens),
        "cut_share": records.ratio(sums["cut_chars"], sums["multibyte_chars"]),
        "sample_passages": sums["sample_passages"],
        "round_trip_share": records.ratio(sums["exact_passages"], sums["passages"]),
        **_loss(sums),
        **{
            f"{name}_change": records.ratio(sums[f"added_by_{name}"], sums["sample_tokens"])
            for name in REWRITES
        },
        "leading_space_change": records.ratio(
            sums["added_by_leading_space"], sums["bare_word_tokens"]
        ),
    }


def _loss(sums: Sums) -> records.Loss:
    """How much text is lost. Lost text takes few tokens, so a lossy row looks too efficient."""
    lost = records.ratio(sums["lost_chars"], sums["visible_chars"])
    unknown = records.ratio(sums["unknown_tokens"], sums["tokens"])
    return {
        "lost_share": lost,
        "lossy": not sums["tokens"] or max(lost or 0, unknown or 0) >= LOSSY_SHARE,
    }


def _renyi_efficiency(counts: np.ndarray, vocab_size: int) -> float | None:
    """How evenly tokens are used, out of the whole vocabulary and not only those seen."""
    if not len(counts) or vocab_size < 2:
        return None
    entropy = np.log(np.sum((counts / counts.sum()) ** RENYI_ALPHA)) / (1 - RENYI_ALPHA)
    return abs(float(entropy / np.log(vocab_size)))  # never -0.0
