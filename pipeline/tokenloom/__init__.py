"""Train a tokenizer that `AutoTokenizer` loads.

>>> result = tokenloom.train(texts, vocab_size=8000)
>>> result.tokenizer("Hello").input_ids
"""

# A subpackage's first import binds its name here, so these must come before the functions'.
import tokenloom.encode as _encode  # noqa: F401
import tokenloom.export as _export  # noqa: F401
from tokenloom.api.adapting import AdaptResult, extend, prune, transplant, tune
from tokenloom.api.encoding import EncodeResult, encode
from tokenloom.api.measuring import (
    CheckResult,
    EvaluateResult,
    InspectResult,
    ProbeResult,
    check,
    evaluate,
    inspect,
    probe,
)
from tokenloom.api.sharing import ExportResult, PublishResult, export, publish
from tokenloom.api.sweeping import SweepResult, sweep
from tokenloom.api.training import CountResult, TrainResult, count, train
from tokenloom.errors import UserError
from tokenloom.tokenizer.dropout import with_dropout

__all__ = [
    "AdaptResult",
    "CheckResult",
    "CountResult",
    "EncodeResult",
    "EvaluateResult",
    "ExportResult",
    "InspectResult",
    "ProbeResult",
    "PublishResult",
    "SweepResult",
    "TrainResult",
    "UserError",
    "check",
    "count",
    "encode",
    "evaluate",
    "export",
    "extend",
    "inspect",
    "probe",
    "prune",
    "publish",
    "sweep",
    "train",
    "transplant",
    "tune",
    "with_dropout",
]
