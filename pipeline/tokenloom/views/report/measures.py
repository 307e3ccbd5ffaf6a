"""The name, meaning and format of each figure that is shown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tokenloom.measure.evaluation.robustness import LETTERS_A_TYPO
from tokenloom.views.report.entrants import Entrant, Metrics

LOSSY = "†"


def share(value: float) -> str:
    """Only none is 0% and only all is 100%."""
    if value in (0, 1):
        return f"{value:.0%}"
    if value < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"


def change(value: float) -> str:
    return f"{value:+.1%}".replace("-", "−") if round(value, 3) else "0%"


def money(value: float) -> str:
    if value >= 1:
        return f"{value:,.2f}"
    return np.format_float_positional(value, 3, fractional=False, min_digits=2, trim="-")


def millions(value: float) -> str:
    return f"{value / 1e6:,.1f}M" if value >= 1e5 else f"{value:,.0f}"


whole, decimal, fine, times = "{:,}".format, "{:.2f}".format, "{:.3f}".format, "{:.2f}×".format


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    format: Callable[[float], str]
    meaning: str = ""
    flattered: bool = False
    """Whether losing text improves it."""

    def value(self, entrant: Entrant) -> float | None:
        facts = entrant.facts
        return {**facts, **facts["numbers"], **entrant.total, **entrant.fairness}.get(self.key)

    def show(self, entrant: Entrant) -> str:
        lossy = entrant.total["lossy"]
        if self.key in entrant.fairness:
            lossy = bool(entrant.fairness["lossy_languages"])
        return self.cell(self.value(entrant), lossy=lossy)

    def cell(self, value: float | None, *, lossy: bool) -> str:
        return "–" if value is None else self.format(value) + LOSSY * (lossy and self.flattered)


SECTIONS = {
    "Efficiency": (
        Measure("tokens", "Tokens", whole, "in the whole text", True),
        Measure("bytes_per_token", "Bytes per token", decimal, "of UTF-8", True),
        Measure("chars_per_token", "Characters per token", decimal, "", True),
        Measure("fertility", "Tokens per word", decimal, "where words have spaces", True),
        Measure("whole_words", "Whole words", share, "one token each; sampled"),
        Measure("context_chars", "Characters in context", whole, "that fit the window", True),
        Measure("context_words", "Words in context", whole, "that fit the window", True),
        Measure("renyi_efficiency", "Rényi efficiency", fine, "1 is even use of every token"),
        Measure("vocabulary_use", "Vocabulary used", share, "seen at least once"),
        Measure("price", "Price", money, "of the whole text", True),
    ),
    "Coverage": (
        Measure("round_trip_share", "Exact round trips", share, "of sampled passages"),
        Measure("lost_share", "Lost characters", share, "unknown or dropped; sampled"),
        Measure("unknown_share", "Unknown tokens", share),
        Measure("fallback_share", "Byte fallback", share, "of tokens"),
        Measure("partial_share", "Partial characters", share, "tokens that aren't whole UTF-8"),
        Measure("cut_share", "Characters cut", share, "of those with several bytes"),
    ),
    "Robustness": (
        Measure("typos_change", "Typos", change, f"one letter in {LETTERS_A_TYPO}"),
        Measure("lowercase_change", "Lower case", change),
        Measure("uppercase_change", "Upper case", change),
        Measure("leading_space_change", "Leading space", change, "before a lone word"),
        Measure("nfc_change", "NFC", change),
        Measure("nfd_change", "NFD", change),
        Measure("nfkc_change", "NFKC", change),
    ),
    "Numbers": (
        Measure("whole_below_1000", "Whole numbers", whole, "of 0 to 999, one token each"),
        Measure("digits_per_token", "Digits per token", decimal, "in numbers of nine digits"),
    ),
    "Fairness": (
        Measure("worst_ratio", "Worst language", times, "its tokens against the reference", True),
        Measure("max_min_ratio", "Dearest to cheapest", times, "", True),
        Measure("gini", "Gini", fine, "0 is equal cost", True),
    ),
    "Size": (
        Measure("vocab_size", "Vocabulary", whole),
        Measure("embedding_parameters", "Embedding", millions, "parameters; double if untied"),
        Measure("tokens_saved", "Tokens saved", whole, "against the smallest that keeps the text"),
        Measure("saved_share", "Share saved", change),
    ),
}
MEASURES = {measure.key: measure for section in SECTIONS.values() for measure in section}


def main_measures(metrics: Metrics) -> list[Measure]:
    keys = ["vocab_size", *["embedding_parameters"] * bool(metrics["hidden_size"])]
    keys += ["tokens", "bytes_per_token", "round_trip_share", "lost_share"]
    keys += ["worst_ratio", "gini"] * bool(metrics["fairness"])
    return [MEASURES[key] for key in keys]
