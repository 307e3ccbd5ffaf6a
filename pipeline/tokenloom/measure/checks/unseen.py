"""The tokens that a corpus never gives."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.shards import Shard
from tokenloom.errors import UserError
from tokenloom.measure.checks.finding import Finding, Listed
from tokenloom.measure.checks.labels import Labels, so_many
from tokenloom.runtime.budget import format_size
from tokenloom.runtime.progress import Report
from tokenloom.tokenizer.legacy import ordinary_tokens
from tokenloom.tokenizer.loading import Pretrained

_ENOUGH_PER_TOKEN = 100


def unseen_tokens(
    pretrained: Pretrained, labels: Labels, shards: Sequence[Shard], report: Report
) -> Iterator[Finding]:
    tokenizer, tally = pretrained.spec.backend(), ReadTally()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    seen, size, total = np.zeros(max(labels.tokens) + 1, bool), 0, 0
    for batch in chain.from_iterable(shard.batches(tally) for shard in shards):
        texts = batch.texts.to_pylist()
        encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)
        seen[ids] = True
        size, total = size + sum(len(text.encode()) for text in texts), total + len(ids)
        report(tally.stored_bytes)
    if not size:
        raise UserError("The corpus has no text. Check corpus.path, .column and .where.")

    # Single bytes are there for what a corpus lacks.
    learned = [i for i, token in ordinary_tokens(pretrained.spec).items() if len(token.data) > 1]
    if unseen := [index for index in learned if not seen[index]]:
        small = total < _ENOUGH_PER_TOKEN * len(learned)
        skipped = f" ({so_many(tally.broken, 'broken record')} skipped)" * bool(tally.broken)
        yield Finding(
            "unseen-tokens",
            "note",
            f"{len(unseen):,} of {len(learned):,} learned tokens "
            f"({len(unseen) / len(learned):.1%}) never occur in {format_size(size)}{skipped}."
            + " So little text misses many a useful token."
            * small,
            labels.some(unseen),
            "A model won't learn them from this text. tokenloom prune drops those least needed.",
            tokens=tuple(Listed(index, labels.text(index)) for index in unseen),
        )
