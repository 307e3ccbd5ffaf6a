"""Turn the sums over a text into the figures of `metrics.json`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np

from tokenloom.config.schema import MixConfig
from tokenloom.corpus.parallel import Parallel
from tokenloom.counts.mix import Sources, mix_shares
from tokenloom.measure.evaluation import records
from tokenloom.measure.evaluation.bigram import bigram_bits_per_byte
from tokenloom.measure.evaluation.choice import (
    PlannedModel,
    best_size,
    ranks,
    rare_frequency,
    size_classes,
)
from tokenloom.measure.evaluation.morphemes import GoldWords, alignment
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
    *("operators", "lone_operators"),
)


@dataclass(frozen=True)
class Usage:
    """What the user said of their model, its text and its price, as far as that is given."""

    context_window: int
    model: PlannedModel | None
    price_per_million: float | None
    mix: MixConfig
    baseline: str | None
    wages: dict[str, float] | None
    gold_words: Sequence[GoldWords]
    sources: Sources

    def price(self, tokens: int) -> float | None:
        return None if self.price_per_million is None else tokens * self.price_per_million / 1e6

    def hours(self, tokens: int, language: str) -> float | None:
        price, wage = self.price(tokens), (self.wages or {}).get(language)
        return price / wage if price is not None and wage else None


def build_metrics(
    tokenizers: Sequence[EvaluatedTokenizer],
    stats: CorpusStats,
    text: records.TextRecord,
    parallel: Parallel | None,
    usage: Usage,
    threads: int,
) -> records.Metrics:
    """The contents of `metrics.json`. Fairness is measured on `parallel`, if that is given."""
    shares = None
    if replace(usage.mix, parallel=None, max_cost=None) != MixConfig():  # those are for train
        shares = mix_shares(usage.mix, text["corpus_bytes"], usage.sources)
    weights = _weights(shares, stats)
    rows, totals = _rows_and_totals(tokenizers, stats, weights, usage)
    baseline = usage.baseline or _smallest_lossless(tokenizers, totals)
    _add_changes(rows, baseline)
    _add_changes(totals, baseline)
    facts = _facts(tokenizers, stats, weights, totals, baseline, usage.model)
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
        "hidden_size": usage.model.hidden_size if usage.model else None,
        "price_per_million": usage.price_per_million,
        "wages": usage.wages,
        "baseline": usage.baseline,
        "mix": shares,
        "text": text,
        "sample": {
            "passages": len(passages),
            "chars": sum(map(len, passages)),
            "max_passage_chars": PASSAGE_CHARS,
            "bigram_passages": sum(map(len, stats.bigram_passages.values())),
        },
        "rows": rows,
        "totals": totals,
        "tokenizers": facts,
        "overlap": overlaps(tokenizers),
        "parallel": _parallel_record(parallel) if parallel else None,
        "fairness": fairness,
        "morphemes": [row for each in tokenizers for row in alignment(each, usage.gold_words)],
        "best_size": best_size(usage.model, facts) if usage.model else None,
    }


def _weights(shares: Mapping[str, float] | None, stats: CorpusStats) -> dict[str, float]:
    """How many times each group's text counts in a total. The bytes in use stay the same."""
    if shares is None:
        return dict.fromkeys(stats.text, 1)
    sizes = {group: sums["bytes"] for group, sums in stats.text.items()}
    whole = sum(size for group, size in sizes.items() if shares[group])
    return {group: shares[group] * whole / size for group, size in sizes.items()}


def _weighed_histogram(counts: TokenCounts, weights: Mapping[str, float]) -> np.ndarray:
    """With too many groups to have kept a histogram for each, it is that of the text as it is."""
    parts = (weights[group] * each for group, each in counts.histograms.items())
    return reduce(np.add, parts) if counts.histograms else counts.histogram


def _rows_and_totals(
    tokenizers: Sequence[EvaluatedTokenizer],
    stats: CorpusStats,
    weights: Mapping[str, float],
    usage: Usage,
) -> tuple[list[records.GroupFigures], list[records.Figures]]:
    """Each tokenizer's figures for each group, and over all groups."""
    sampled = {group: sample_sums(tokenizers, each) for group, each in stats.passages.items()}
    sizes = [weights[group] * sums["bytes"] for group, sums in stats.text.items()]
    rows, totals = [], []
    for place, (tokenizer, counts) in enumerate(zip(tokenizers, stats.tokens, strict=True)):
        named, size = {"tokenizer": tokenizer.name}, len(tokenizer.tokens)
        bits = bigram_bits_per_byte(tokenizer, stats.bigram_passages)
        weighed: defaultdict[str, float] = defaultdict(int)
        for group, passages in stats.passages.items():
            exact, sample = stats.text[group] + counts.sums[group], sampled[group][place]
            if "sample_words" in sample:
                exact.update(spaced_words=exact["words"], spaced_tokens=exact["tokens"])
            sums = Counter({**exact, **sample, "sample_passages": len(passages)})
            figures = _figures(sums, counts.histograms.get(group), size, bits.get(group), usage)
            rows.append(named | {"group": group} | figures)
            # Groups have samples of one size, so in a total each is scaled to its group's text.
            scale = exact["chars"] / sum(map(len, passages))
            for key, value in {**exact, **{k: round(v * scale) for k, v in sample.items()}}.items():
                weighed[key] += weights[group] * value
        total = Counter({key: round(value) for key, value in weighed.items()})
        total["sample_passages"] = sum(map(len, stats.passages.values()))
        mean = float(np.average(list(bits.values()), weights=sizes)) if bits else None
        histogram = _weighed_histogram(counts, weights)
        totals.append(named | _figures(total, histogram, size, mean, usage))
    return cast(list[records.GroupFigures], rows), cast(list[records.Figures], totals)


def _smallest_lossless(
    tokenizers: Sequence[EvaluatedTokenizer], totals: Sequence[records.Figures]
) -> str | None:
    lossless = [
        (len(tokenizer.tokens), total["tokens"], tokenizer.name)
        for tokenizer, total in zip(tokenizers, totals, strict=True)
        if not total["lossy"]
    ]
    return min(lossless)[2] if lossless else None


def _add_changes(rows: Sequence[records.Figures], baseline: str | None) -> None:
    """Hold each row's tokens against those of the baseline on the same text."""
    base = {row.get("group"): row["tokens"] for row in rows if row["tokenizer"] == baseline}
    for row in rows:
        tokens = base.get(row.get("group"), 0)
        row["tokens_change"] = records.ratio(row["tokens"] - tokens, tokens)


def _facts(
    tokenizers: Sequence[EvaluatedTokenizer],
    stats: CorpusStats,
    weights: Mapping[str, float],
    totals: Sequence[records.Figures],
    baseline: str | None,
    model: PlannedModel | None,
) -> list[records.TokenizerFacts]:
    """Describe each tokenizer, and hold it against the others."""
    tokens = next((total["tokens"] for total in totals if total["tokenizer"] == baseline), 0)
    classes = size_classes([len(each.tokens) for each in tokenizers])
    facts: list[records.TokenizerFacts] = []
    for tokenizer, counts, total, size_class, rank in zip(
        tokenizers, stats.tokens, totals, classes, ranks(classes, totals), strict=True
    ):
        embedding = flops = sightings = None
        if model:
            embedding = model.hidden_size * tokenizer.id_limit
            flops = 6 * (model.body_parameters + embedding) * total["tokens"] / total["bytes"]
            rare = rare_frequency(tokenizer, counts.histogram, _weighed_histogram(counts, weights))
            sightings = rare * model.training_tokens
        saved = tokens - total["tokens"]
        facts.append(
            {
                "tokenizer": tokenizer.name,
                "model": tokenizer.spec.model.kind,
                "vocab_size": len(tokenizer.tokens),
                "embedding_parameters": embedding,
                "baseline": baseline,
                "tokens_saved": None if total["lossy"] else saved,
                "saved_share": None if total["lossy"] else records.ratio(saved, tokens),
                "size_class": size_class,
                "rank": rank,
                "flops_per_byte": flops,
                "rare_sightings": sightings,
                **describe_vocabulary(tokenizer, counts.histogram),
            }
        )
    return facts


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
                "hours": usage.hours(count, language),
                **losses[language],
            }
            for language, count in tokens.items()
        ],
    }


def _gini(costs: Sequence[int]) -> float | None:
    differences = int(np.abs(np.subtract.outer(costs, costs)).sum())
    return records.ratio(differences, 2 * len(costs) * sum(costs))


def _figures(
    sums: Sums, histogram: np.ndarray | None, vocab_size: int, bigram: float | None, usage: Usage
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
        "bigram_bits_per_byte": bigram,
        "lone_operator_share": records.ratio(sums["lone_operators"], sums["operators"]),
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
