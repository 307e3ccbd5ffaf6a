"""The records of `metrics.json`. `docs/evaluate.md` defines each figure.

A figure that has no meaning for its row is None.
"""

from typing import Any, Literal, TypedDict

TextSource = Literal["corpus", "counts", "parallel"]


class Loss(TypedDict):
    lost_share: float | None
    lossy: bool


class Figures(Loss):
    """What one tokenizer makes of some text. The file also has the sums behind the shares, and
    the figures that are only looked up by name, such as `typos_change`."""

    tokenizer: str
    documents: int
    bytes: int
    tokens: int
    bytes_per_token: float | None
    round_trip_share: float
    tokens_change: float | None
    bigram_bits_per_byte: float | None


class GroupFigures(Figures):
    group: str


class NumberFigures(TypedDict):
    whole_below_1000: int
    digits_per_token: float | None


class IndentFigures(TypedDict):
    kept: bool
    added_tokens: dict[str, int]


class TokenRecord(TypedDict):
    id: int
    text: str
    bytes: int
    count: int


class VocabularyFigures(TypedDict):
    numbers: NumberFigures
    indentation: IndentFigures
    scripts: dict[str, int]
    unused_tokens: int
    longest: list[TokenRecord]
    rarest: list[TokenRecord]


class TokenizerFacts(VocabularyFigures):
    tokenizer: str
    model: str
    vocab_size: int
    embedding_parameters: int | None
    baseline: str | None
    tokens_saved: int | None
    saved_share: float | None
    size_class: int
    rank: int | None
    flops_per_byte: float | None
    rare_sightings: float | None


class BestSize(TypedDict):
    tokenizer: str
    vocab_size: int
    cheapest: str
    edge: str | None
    layers: int
    body_parameters: int
    training_tokens: int
    least_sightings: int


class MorphemeFigures(TypedDict):
    tokenizer: str
    file: str
    words: int
    skipped: int
    precision: float | None
    recall: float
    f1: float


class Overlap(TypedDict):
    tokenizers: list[str]
    shared: int
    jaccard: float | None


class LanguageFigures(Loss):
    language: str
    tokens: int
    ratio: float | None
    price: float | None
    hours: float | None


class Fairness(TypedDict):
    tokenizer: str
    reference: str
    worst_language: str
    worst_ratio: float | None
    max_min_ratio: float | None
    gini: float | None
    lossy_languages: list[str]
    languages: list[LanguageFigures]


class TextRecord(TypedDict):
    source: TextSource
    read: dict[str, Any]
    """The fields of a `ReadTally`."""
    training_groups: list[str]
    corpus_bytes: dict[str, int]
    """The size of each group in the whole corpus, of which counts hold only a sample."""


class ParallelRecord(TypedDict):
    english: str | None
    aligned: bool
    lines: dict[str, int]
    ignored: list[str]


class Metrics(TypedDict):
    format: str
    format_version: int
    context_window: int
    hidden_size: int | None
    price_per_million: float | None
    wages: dict[str, float] | None
    baseline: str | None
    """The one that the user chose, if any."""
    mix: dict[str, float] | None
    """Each group's share of the bytes in `totals`, if the user gave a mix."""
    text: TextRecord
    sample: dict[str, int]
    rows: list[GroupFigures]
    totals: list[Figures]
    tokenizers: list[TokenizerFacts]
    overlap: list[Overlap]
    parallel: ParallelRecord | None
    fairness: list[Fairness]
    morphemes: list[MorphemeFigures]
    best_size: BestSize | None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
