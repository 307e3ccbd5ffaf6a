"""Match the tokens of another tokenizer with those of a model's own, to find their rows."""

from collections.abc import Mapping

from tokenloom.adapt.change import Change
from tokenloom.adapt.spelling import Speller
from tokenloom.tokenizer.legacy import tokens_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import Token

_KINDRED_ROLES = {
    "bos_token": "cls_token",
    "cls_token": "bos_token",
    "eos_token": "sep_token",
    "sep_token": "eos_token",
}
# Of old tokens with the same bytes, encoding gives the first kind, so that row is the trained one.
_PRECEDENCE = {"added": 0, "piece": 1, "fallback": 2, "special": 3}


def matched(old: Pretrained, new: Pretrained) -> Change:
    """An old row is kept by one token. Any other with the same role starts as a copy of it."""
    olds, news = tokens_of(old.spec), tokens_of(new.spec)
    by_spelling = {(token.spelling, token.data): index for index, token in olds.items()}
    by_role, by_bytes = _by_role(old, new), _by_bytes(old, olds)
    kept: dict[int, int] = {}
    for index, token in news.items():
        twin = by_spelling.get((token.spelling, token.data))
        # To a special token its role matters more than an ordinary token that looks like it.
        if twin is not None and (index not in by_role or olds[twin].kind in ("special", "added")):
            kept[index] = twin
    taken, pieces, spell = set(kept.values()), {}, Speller(old)

    def never_given(twin: int) -> bool:
        """BERT has `##,`, but cuts every comma from its word, so that row is untrained."""
        continues = olds[twin].spelling.startswith("##") and "merges" not in old.spec["model"]
        return continues and spell(olds[twin].data) != (twin,)

    for index in sorted(news.keys() - kept.keys(), key=lambda i: (_PRECEDENCE[news[i].kind], i)):
        token = news[index]
        twin = by_role.get(index, by_bytes.get(token.data))
        if twin is not None and index not in by_role and never_given(twin):
            twin = None
        if twin is None:
            pieces[index] = spell(token.data)
        elif twin not in taken:
            kept[index] = twin
            taken.add(twin)
        else:
            # Encoding never gives <0x41> beside A, and a copy would take half of A's probability.
            pieces[index] = () if token.kind == "fallback" else (twin,)
    return Change(new, dict(sorted(kept.items())), dict(sorted(pieces.items())))


def _by_role(old: Pretrained, new: Pretrained) -> dict[int, int]:
    old_ids, new_ids = (
        {token["content"]: token["id"] for token in each.spec["added_tokens"]}
        for each in (old, new)
    )
    found = {}
    for roles in (_KINDRED_ROLES, {role: role for role in new.roles}):  # the same role wins
        for role, old_role in roles.items():
            if new.roles.get(role) in new_ids and old.roles.get(old_role) in old_ids:
                found[new_ids[new.roles[role]]] = old_ids[old.roles[old_role]]
    return found


def _by_bytes(old: Pretrained, tokens: Mapping[int, Token]) -> dict[bytes, int]:
    """Without the tokens that no text gives: their rows are untrained."""
    unreachable = set(unreachable_ids(old.spec))
    usable = [i for i, token in tokens.items() if token.kind != "special" and i not in unreachable]
    usable.sort(key=lambda index: _PRECEDENCE[tokens[index].kind], reverse=True)
    return {tokens[index].data: index for index in usable}
