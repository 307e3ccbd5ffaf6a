"""What `manifest.json` holds for a trained tokenizer and for an adapted model.

Writing adds the format, the library versions, the list of files and the fingerprint.
"""

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from tokenloom.counts.folder import Counts
    from tokenloom.counts.holdout import Holdout
    from tokenloom.measure.vocab_table.file import TableRecord


class TokenFigures(TypedDict):
    """How a tokenizer encodes one group's measured text."""

    bytes: int
    tokens: int
    unknown_tokens: int


class GroupRecord(TypedDict):
    documents: int
    bytes: int
    share: float
    held_out_documents: int


class TrainedGroup(GroupRecord):
    measured: TokenFigures
    bytes_per_token: float


class AdaptedGroup(GroupRecord):
    before: TokenFigures
    after: TokenFigures


class ReadingRecord(TypedDict, total=False):
    """How the corpus was read, as the manifest of its counts says. Absent without a corpus."""

    read: dict[str, Any]
    shards: int
    first_shards: list[str]
    counter: str
    why_not_native: str | None
    rows: int
    max_pretoken_bytes: int
    long_pretokens: int
    resumed_shards: int


class _CommonManifest(ReadingRecord):
    model: str
    vocab_size: int
    stop_ids: list[int]
    checks: list[str]
    notes: list[str]
    seconds: dict[str, float]


class FairMixRecord(TypedDict):
    """How `mix.parallel` was solved. The first round has the plain mix."""

    max_cost: float | None
    chosen_round: int
    held_back: list[str]
    without_parallel: list[str]
    costs: dict[str, float]
    rounds: list[dict[str, Any]]


class TrainedManifest(_CommonManifest):
    training: dict[str, int]
    """What the method says of its own work."""
    fair_mix: FairMixRecord | None
    engine: str
    thinning: int | None
    groups: dict[str, TrainedGroup]
    vocab_table: "TableRecord"
    lossless: bool
    limits: list[str]


class WeightsRecord(TypedDict):
    architecture: str
    tensors: list[str]
    parameters_before: int
    parameters_after: int
    rows_before: int
    rows_after: int


class TuningRecord(TypedDict):
    """The fields of `modelling.tuning.TuningResult`, without its notes."""

    steps: int
    tokens: int
    seconds: float
    device: str
    processes: int
    resumed_step: int
    measured_bytes: int
    base_bits_per_byte: float | None
    mean_bits_per_byte: float | None
    tuned_bits_per_byte: float | None


class AdaptedManifest(_CommonManifest):
    command: str
    vocab_size_before: int
    groups: dict[str, AdaptedGroup]
    weights: WeightsRecord | None
    tuning: TuningRecord | None
    new_ids: list[int]


def group_record(counts: "Counts", holdout: "Holdout", name: str, share: float) -> GroupRecord:
    return {
        "documents": counts.groups[name].documents,
        "bytes": counts.groups[name].bytes,
        "share": round(share, 6),
        "held_out_documents": holdout.groups[name].held_out_documents,
    }


def reading_record(counts: "Counts", resumed_shards: int) -> ReadingRecord:
    stored = counts.manifest
    return {
        "read": stored["read"],
        "shards": stored["shards"],
        "first_shards": stored["first_shards"],
        "counter": stored["counter"],
        "why_not_native": stored.get("why_not_native"),
        "rows": stored["rows"],
        "max_pretoken_bytes": stored["max_pretoken_bytes"],
        "long_pretokens": stored["long_pretokens"],
        "resumed_shards": resumed_shards,
    }
