"""What an adapted model's manifest says of the effect on the model, and of its new rows."""

from typing import Literal, NotRequired, TypedDict

from tokenloom.folder.manifest import AdaptedManifest

Measure = Literal["bits_per_byte", "cosine", "agreement"]


class EffectFigures(TypedDict):
    """A measure of the base and of the new model. A cosine or an agreement is 1 before."""

    before: float
    after: float
    worst: float
    """`after`, for the passage that lost most."""
    worst_before: float
    passages: int
    probability_change: NotRequired[float]
    """With `agreement`: how much probability a prediction moves to other labels, on average."""


class EffectRecord(EffectFigures):
    """What a change did to the model. Its own figures are for all of the text."""

    measure: Measure
    task: str
    changed: EffectFigures | None
    """For the passages whose tokens changed."""
    changed_documents: float
    text: str
    """`held-out`, `training` or `built-in`; for `check`, `corpus`."""
    bytes: int


class NewRowsRecord(TypedDict):
    """The history of the rows in `new_ids`, over all the commands that led to a folder."""

    made: int
    """How many of them the last command made."""
    tuned: int
    """How many of them it tuned."""
    untuned_ids: list[int]
    steps: int
    """Of tuning, in all."""
    original: str | None
    """The model from before a transplant, which has the old tokens that the folder lacks."""


class ModelManifest(AdaptedManifest):
    """Its `new_ids` are all those whose rows the model was not pretrained with."""

    effect: EffectRecord | None
    effect_before_tuning: EffectRecord | None
    new_rows: NewRowsRecord
    moved_ids: bool
    """Whether an old id means something else now, so that there is an id map."""
    trial_groups: list[str]
    """The groups whose figures are for text that only a trial run of the command left out."""
