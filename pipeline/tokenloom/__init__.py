"""Train a tokenizer that `AutoTokenizer` loads.

>>> result = tokenloom.train(texts, vocab_size=8000)
>>> result.tokenizer("Hello").input_ids
"""

from tokenloom.commands.api.export import ExportResult, export
from tokenloom.commands.api.inspect import InspectResult, inspect
from tokenloom.commands.api.train import CountResult, TrainResult, count, train
from tokenloom.errors import UserError
from tokenloom.trainers.dropout import with_dropout

__all__ = [
    "CountResult",
    "ExportResult",
    "InspectResult",
    "TrainResult",
    "UserError",
    "count",
    "export",
    "inspect",
    "train",
    "with_dropout",
]
