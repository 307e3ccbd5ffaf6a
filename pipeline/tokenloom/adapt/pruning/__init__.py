"""Drop the tokens that a corpus needs least. A text whose tokens all survive keeps them."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.pruning.leaves import least_needed_leaves
from tokenloom.adapt.pruning.pieces import least_needed_pieces
from tokenloom.adapt.pruning.protection import check_size, protection
from tokenloom.adapt.pruning.usage import token_counts
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.renumbering import with_only

__all__ = ["check_size", "protection", "pruned", "token_counts"]


def pruned(
    base: Pretrained, counts: Mapping[int, int], protected: Collection[int], size: int
) -> Change:
    """Every id of `base` must be in its model's vocabulary. Ids keep their order."""
    spec, ids = base.spec, range(base.size)
    choose = least_needed_leaves if spec["model"]["type"] == "BPE" else least_needed_pieces
    dropped = choose(spec, counts, set(protected), len(ids) - size)
    survivors = [old for old in ids if old not in dropped]
    tokenizer = replace(base, spec=with_only(spec, survivors), size=len(survivors))
    return Change(tokenizer, kept=dict(enumerate(survivors)), pieces={})
