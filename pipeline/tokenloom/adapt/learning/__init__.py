"""The vocabulary's side of `extend`. These take and give `tokenizer.json` as plain values.

No argument is changed, but a result shares with it the parts that are the same.
"""

from tokenloom.adapt.learning.split import ids_changed, repaired, split_warning
from tokenloom.adapt.learning.tokens import Learned, add_terms, check_extendable, learn_tokens

__all__ = [
    "Learned",
    "add_terms",
    "check_extendable",
    "ids_changed",
    "learn_tokens",
    "repaired",
    "split_warning",
]
