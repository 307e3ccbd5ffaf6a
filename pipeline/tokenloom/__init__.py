"""Train a tokenizer that `AutoTokenizer` loads.

>>> result = tokenloom.train(texts, vocab_size=8000)
>>> result.tokenizer("Hello").input_ids
"""

from tokenloom.commands.api.adapt import AdaptResult, extend, prune, transplant
from tokenloom.commands.api.check import CheckResult, check
from tokenloom.commands.api.evaluate import EvaluateResult, evaluate
from tokenloom.commands.api.export import ExportResult, export
from tokenloom.commands.api.inspect import InspectResult, inspect
from tokenloom.commands.api.publish import PublishResult, publish
from tokenloom.commands.api.train import CountResult, TrainResult, count, train
from tokenloom.errors import UserError
from tokenloom.trainers.dropout import with_dropout

__all__ = [
    "AdaptResult",
    "CheckResult",
    "CountResult",
    "EvaluateResult",
    "ExportResult",
    "InspectResult",
    "PublishResult",
    "TrainResult",
    "UserError",
    "check",
    "count",
    "evaluate",
    "export",
    "extend",
    "inspect",
    "prune",
    "publish",
    "train",
    "transplant",
    "with_dropout",
]
