"""Move a grown vocabulary's new tokens: into the slots of unneeded ones, or before the last ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tokenloom.adapt.change import Change
from tokenloom.adapt.least_needed import least_needed
from tokenloom.adapt.pruning import protected_tokens
from tokenloom.errors import UserError, plural
from tokenloom.tokenizer.renumbering import with_only


def with_size_kept(
    change: Change, counts: Mapping[int, int], terms: Sequence[str], named_by_model: Collection[int]
) -> Change:
    """Give each new token the id of an old one that is needed least. All other ids stay."""
    new, tokenizer = sorted(change.pieces), change.tokenizer
    if not new:
        return change
    # A new token's pieces stay too: tuning reads its text in them.
    needed = {*named_by_model, *new, *(old for each in change.pieces.values() for old in each)}
    protected = set().union(*protected_tokens(tokenizer, terms, needed).values())
    if (free := tokenizer.size - len(protected)) < len(new):
        raise UserError(
            f"keep_size can free only {plural(free, 'slot')} for {len(new):,} new tokens. "
            "Add fewer, or leave keep_size out."
        )
    dropped = sorted(least_needed(tokenizer.spec, counts, protected, len(new)))
    order = list(range(new[0]))
    for slot, index in zip(dropped, new, strict=True):
        order[slot] = index
    note = (
        f"The new tokens took the ids of {plural(len(new), 'old token')}, whose text is now cut "
        "into others. Ids that were stored with the base may no longer fit."
    )
    return _in_order(change, order, note)


def with_last_ids_moved(change: Change, first: int) -> Change:
    """Put the new tokens before the old id `first`, so that it and those after it stay last."""
    new = sorted(change.pieces)
    if not new or new[0] < first:
        return change
    note = (
        f"The model needs its control tokens last, so the ids from {first:,} on have moved up by "
        f"{len(new):,}. id_map.json gives each old id's new one."
    )
    return _in_order(change, [*range(first), *new, *range(first, new[0])], note)


def _in_order(change: Change, order: Sequence[int], note: str) -> Change:
    spec = with_only(change.tokenizer.spec, order)
    spec = spec.replace(added_tokens=sorted(spec.added_tokens, key=lambda token: token.id))
    return replace(
        change,
        tokenizer=replace(change.tokenizer, spec=spec, size=len(order)),
        kept={now: change.kept[was] for now, was in enumerate(order) if was in change.kept},
        pieces={now: change.pieces[was] for now, was in enumerate(order) if was in change.pieces},
        notes=(*change.notes, note),
    )
