"""From files, URLs, Hub datasets and Python objects to shards of Arrow batches of text."""

from tokenloom.corpus.batches import Batch, check_group_count
from tokenloom.corpus.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.plan import plan_shards
from tokenloom.corpus.shards import Shard
from tokenloom.corpus.sources import SINGLE_GROUP
from tokenloom.corpus.tally import Tally

__all__ = [
    "MAX_DOCUMENT_BYTES",
    "MAX_RECORD_BYTES",
    "SINGLE_GROUP",
    "Batch",
    "Shard",
    "Tally",
    "check_group_count",
    "plan_shards",
]
