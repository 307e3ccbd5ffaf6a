"""What a check reports, and every name that it can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

NAMES = (
    *("unloadable", "broken-merges", "colliding-ids", "moved-ids", "duplicate-tokens", "id-gaps"),
    *("post-processor-ids", "saved-truncation", "saved-padding", "saved-dropout"),
    *("encoding-fails", "missing-bytes", "unknown-characters", "lossy-round-trip"),
    *("unreachable-tokens", "loader-mismatch", "pad-is-eos", "double-bos", "broken-template"),
    *("empty-assistant-mask", "split-template-markers", "embedding-too-small", "embedding-padded"),
    *("embedding-shape", "stop-ids", "model-special-ids", "secret-like-tokens"),
    *("boilerplate-tokens", "unseen-tokens", "under-trained-tokens"),
)
"""Users' CI matches on these, so none is ever renamed."""


@dataclass(frozen=True)
class Listed:
    """A token that a finding is about."""

    id: int
    text: str
    """Part of a character is written `\\xe4`. Of a secret there is only the start."""
    probability: float | None = None
    """The model's best chance of repeating it, if it was tried as an under-trained token."""
    confirmed: bool | None = None


@dataclass(frozen=True)
class Finding:
    """One fault of a tokenizer or model folder."""

    name: str
    severity: Severity
    message: str
    example: str
    remedy: str
    subject: str = ""
    """Tells apart findings of one name. Another tokenizer with this fault has the same one."""
    tokens: Sequence[Listed] = ()
    """All the tokens that it is about, where the example shows the first few."""


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Errors first, then warnings and notes."""
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), NAMES.index(f.name)))
