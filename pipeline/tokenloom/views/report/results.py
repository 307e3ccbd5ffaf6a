"""The metrics arranged by tokenizer, and the label and format of each figure that is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from string import ascii_uppercase
from typing import cast

import numpy as np

from tokenloom.errors import printable
from tokenloom.measure.evaluation import records
from tokenloom.measure.evaluation.sampled import LETTERS_PER_TYPO

# Okabe and Ito's colours and six of Tol's, each with the ink that reads on it.
_COLOURS = (
    *(("#0072B2", "#fff"), ("#E69F00", "#000"), ("#009E73", "#000"), ("#CC79A7", "#000")),
    *(("#56B4E9", "#000"), ("#D55E00", "#000"), ("#332288", "#fff"), ("#BBBBBB", "#000")),
    *(("#882255", "#fff"), ("#999933", "#000"), ("#117733", "#fff"), ("#DDCC77", "#000")),
)

LOSSY = "†"


@dataclass(frozen=True)
class Label:
    """The names, letter and colour that stand for a tokenizer."""

    name: str
    short_name: str
    letter: str
    colour: str
    ink: str


@dataclass(frozen=True)
class TokenizerMetrics(Label):
    """One tokenizer's part of the metrics."""

    facts: records.TokenizerFacts
    total: records.Figures
    groups: dict[str, records.GroupFigures]
    fairness: records.Fairness | None
    morphemes: list[records.MorphemeFigures]
    ranked: int
    """How many of its size have a rank."""

    @property
    def lossy_groups(self) -> list[str]:
        return [group for group, row in self.groups.items() if row["lossy"]]

    @property
    def languages(self) -> dict[str, records.LanguageFigures]:
        rows = self.fairness["languages"] if self.fairness else ()
        return {row["language"]: row for row in rows}

    @property
    def lossy_languages(self) -> list[str]:
        return self.fairness["lossy_languages"] if self.fairness else []


def labels_of(names: Sequence[str]) -> list[Label]:
    return [
        Label(
            printable(name),
            printable(short),
            ascii_uppercase[place] if len(names) <= len(ascii_uppercase) else str(place + 1),
            *_COLOURS[place % len(_COLOURS)],
        )
        for place, (name, short) in enumerate(zip(names, _short_names(names), strict=True))
    ]


def by_tokenizer(metrics: records.Metrics) -> list[TokenizerMetrics]:
    names = [total["tokenizer"] for total in metrics["totals"]]
    sizes = [facts["size_class"] for facts in metrics["tokenizers"] if facts["rank"]]
    return [
        TokenizerMetrics(
            **vars(label),
            facts=metrics["tokenizers"][place],
            total=metrics["totals"][place],
            groups={row["group"]: row for row in metrics["rows"] if row["tokenizer"] == name},
            fairness=metrics["fairness"][place] if metrics["fairness"] else None,
            morphemes=[row for row in metrics["morphemes"] if row["tokenizer"] == name],
            ranked=sizes.count(metrics["tokenizers"][place]["size_class"]),
        )
        for place, (name, label) in enumerate(zip(names, labels_of(names), strict=True))
    ]


def called(name: str | None, tokenizers: Sequence[TokenizerMetrics]) -> TokenizerMetrics:
    """The one that `metrics.json` has under this name."""
    return next(each for each in tokenizers if each.facts["tokenizer"] == name)


def largest_groups(tokenizer: TokenizerMetrics, most: int) -> list[str]:
    return sorted(tokenizer.groups, key=lambda group: -tokenizer.groups[group]["bytes"])[:most]


def share(value: float) -> str:
    """A percentage that rounds to 0% or 100% only if it is exactly that."""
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
    if value >= 1e10:
        return f"{value / 1e9:,.1f}B"
    return f"{value / 1e6:,.1f}M" if value >= 1e5 else f"{value:,.0f}"


whole, decimal, fine, times = "{:,}".format, "{:.2f}".format, "{:.3f}".format, "{:.2f}×".format


@dataclass(frozen=True)
class Measure:
    """How one figure of `metrics.json` is labelled and formatted."""

    key: str
    label: str
    format: Callable[[float], str]
    meaning: str = ""
    gains_from_loss: bool = False

    def value_in(self, record: Mapping[str, object]) -> float | None:
        return cast(float | None, record.get(self.key))

    def value(self, tokenizer: TokenizerMetrics) -> float | None:
        """The figure over all the text, from whichever of the tokenizer's records has it."""
        facts = tokenizer.facts
        figures = {**facts, **facts["numbers"], **tokenizer.total, **(tokenizer.fairness or {})}
        if scores := [row["f1"] for row in tokenizer.morphemes]:
            figures["morpheme_f1"] = sum(scores) / len(scores)
        return self.value_in(figures)

    def show(self, tokenizer: TokenizerMetrics) -> str:
        if self.key == "rank" and tokenizer.facts["rank"]:
            return f"{tokenizer.facts['rank']} of {tokenizer.ranked}"
        of_fairness = self.key in (tokenizer.fairness or ())
        lossy = bool(tokenizer.lossy_languages) if of_fairness else tokenizer.total["lossy"]
        return self.cell(self.value(tokenizer), lossy=lossy)

    def show_row(self, row: records.Loss) -> str:
        """The figure of one group or language."""
        return self.cell(self.value_in(row), lossy=row["lossy"])

    def cell(self, value: float | None, *, lossy: bool) -> str:
        if value is None:
            return "–"
        return self.format(value) + (LOSSY if lossy and self.gains_from_loss else "")


SECTIONS = {
    "Efficiency": (
        Measure("tokens", "Tokens", whole, "in the whole text", True),
        Measure("tokens_change", "Against the baseline", change, "in tokens", True),
        Measure("rank", "Rank in its size", whole, "by tokens, of those that keep the text"),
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
    "For a model": (
        Measure("bigram_bits_per_byte", "Bigram bits per byte", fine, "less is better", True),
        Measure("lone_operator_share", "Lone operators", share, "with no word or line end"),
        Measure("morpheme_f1", "Morpheme F1", fine, "1 cuts just where morphemes meet"),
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
        Measure("typos_change", "Typos", change, f"one letter in {LETTERS_PER_TYPO}"),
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
        Measure("tokens_saved", "Tokens saved", whole, "against the baseline"),
        Measure("saved_share", "Share saved", change),
        Measure("flops_per_byte", "FLOPs per byte", millions, "to train the model", True),
        Measure("rare_sightings", "Rare rows seen", "{:,.0f}".format, "times; the rarest tenth"),
    ),
}
MEASURES = {measure.key: measure for section in SECTIONS.values() for measure in section}
LANGUAGE_COST = Measure("ratio", "Cost against the reference", times, gains_from_loss=True)
HOURS = Measure("hours", "Hours of work", money, gains_from_loss=True)


def main_measures(metrics: records.Metrics) -> list[Measure]:
    keys = ["vocab_size", "embedding_parameters"] if metrics["hidden_size"] else ["vocab_size"]
    sizes = [facts["size_class"] for facts in metrics["tokenizers"] if facts["rank"]]
    for shown, more in (
        (True, ["tokens"]),
        (metrics["baseline"], ["tokens_change"]),
        (len(set(sizes)) < len(sizes), ["rank"]),
        (metrics["best_size"], ["flops_per_byte", "rare_sightings"]),
        (True, ["bytes_per_token", "round_trip_share", "lost_share"]),
        (metrics["fairness"], ["worst_ratio", "gini"]),
        (metrics["morphemes"], ["morpheme_f1"]),
    ):
        keys += more if shown else []
    return [MEASURES[key] for key in keys]


def group_measure(metrics: records.Metrics) -> Measure:
    """The figure that groups are first shown by."""
    return MEASURES["tokens_change" if metrics["baseline"] else "bytes_per_token"]


def _short_names(names: Sequence[str]) -> Sequence[str]:
    """The fewest last parts of each path that keep them all apart."""
    paths = [PurePath(name.removesuffix("/tokenizer.json")).parts for name in names]
    for kept in range(1, max(map(len, paths)) + 1):
        short = [str(PurePath(*parts[-kept:])) for parts in paths]
        if len(set(short)) == len(names):
            return short
    return names
