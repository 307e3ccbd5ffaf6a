"""Give a model another tokenizer: which old rows its tokens take, and which settings stay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tokenloom.adapt.change import BaseEncoder, Change
from tokenloom.config.schema import ChatConfig
from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.protocol.chat_check import written_texts
from tokenloom.protocol.specials import base_specials, plan_specials
from tokenloom.tokenizer.classes import TEMPLATE_SETTINGS
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.reachable import unreachable_ids
from tokenloom.tokenizer.spec import Token

# These say what the model takes. The others say how a tokenizer treats text.
_MODEL_SETTINGS: tuple[str, ...] = ("processor_class", "truncation_side", "pad_token_type_id")
_SIMILAR_ROLES = {
    "bos_token": "cls_token",
    "cls_token": "bos_token",
    "eos_token": "sep_token",
    "sep_token": "eos_token",
}
# Of old tokens with the same bytes, encoding gives the first kind, so that row is the trained one.
_PRECEDENCE = {"added": 0, "piece": 1, "fallback": 2, "special": 3}


def inherit_settings(
    old: ConfiguredTokenizer, new: ConfiguredTokenizer
) -> tuple[ConfiguredTokenizer, list[str]]:
    """`new` with the settings that the model needs, and notes on what the model loses.

    Where `new` names no token for a role, or has no template, the base's serves if it can.
    """
    added = set(new.spec.added_texts)
    roles = {role: token for role, token in old.roles.items() if token in added} | new.roles
    templates, inherited, notes = new.templates, _MODEL_SETTINGS, []
    if old.templates and not new.templates:
        if lacking := _lacking_markers(old, added, roles):
            notes.append(
                f"The base's chat template is left out: the new tokenizer lacks {lacking[0]}. "
                "tokenloom extend chat=… gives it one."
            )
        else:
            templates, inherited = old.templates, (*_MODEL_SETTINGS, *TEMPLATE_SETTINGS)
    elif old.templates and old.templates != new.templates:
        notes.append("The new tokenizer's chat template is not the one that the model learned.")
    tokenizer = replace(
        new,
        roles=roles,
        templates=templates,
        max_length=old.max_length or new.max_length,
        input_names=old.input_names,
        padding_side=old.padding_side,
        settings={**new.settings, **{k: v for k, v in old.settings.items() if k in inherited}},
    )
    return tokenizer, [*notes, *_losses(old, tokenizer)]


def transplant_vocabulary(
    old: LoadedTokenizer, tokenizer: ConfiguredTokenizer, notes: Sequence[str]
) -> Change:
    """The change from `old` to `tokenizer`, with the tokens that end generation."""
    chat = ChatConfig("base" if "default" in tokenizer.templates else "none")
    config = base_specials(tokenizer)
    stops = plan_specials(config, chat, tokenizer, needs_unk=False).stop_tokens
    return replace(match_tokens(old, tokenizer), stop_tokens=stops, notes=tuple(notes))


def match_tokens(old: LoadedTokenizer, new: ConfiguredTokenizer) -> Change:
    """Find each new token's old row, by its spelling, its role or its bytes.

    One token keeps an old row. Any other with the same role starts as a copy of it.
    """
    olds, news = old.spec.tokens, new.spec.tokens
    by_spelling = {(token.spelling, token.data): index for index, token in olds.items()}
    by_role, by_bytes = _by_role(old, new), _by_bytes(old, olds)
    kept: dict[int, int] = {}
    for index, token in news.items():
        twin = by_spelling.get((token.spelling, token.data))
        # To a special token its role matters more than an ordinary token that looks like it.
        if twin is not None and (index not in by_role or olds[twin].kind in ("special", "added")):
            kept[index] = twin
    taken, pieces, encode = set(kept.values()), {}, BaseEncoder(old.spec).encode

    def never_given(twin: int) -> bool:
        """BERT has `##,`, but cuts every comma from its word, so that row is untrained."""
        continues = olds[twin].spelling.startswith("##") and old.spec.model.kind != "BPE"
        return continues and encode(olds[twin].data) != (twin,)

    for index in sorted(news.keys() - kept.keys(), key=lambda i: (_PRECEDENCE[news[i].kind], i)):
        token = news[index]
        twin = by_role.get(index, by_bytes.get(token.data))
        if twin is not None and index not in by_role and never_given(twin):
            twin = None
        if twin is None:
            pieces[index] = encode(token.data)
        elif twin not in taken:
            kept[index] = twin
            taken.add(twin)
        else:
            # Encoding never gives <0x41> beside A, and a copy would take half of A's probability.
            pieces[index] = () if token.kind == "fallback" else (twin,)
    return Change(new, dict(sorted(kept.items())), dict(sorted(pieces.items())))


def _lacking_markers(old: LoadedTokenizer, added: set[str], roles: Mapping[str, str]) -> list[str]:
    """The base's special tokens that its templates would write as plain text."""
    written = "\n".join(
        text for t in old.templates.values() for text in written_texts(t, old.roles | dict(roles))
    )
    specials = (token.text for token in old.spec.added_tokens if token.special)
    return [token for token in specials if token not in added and token in written]


def _losses(old: LoadedTokenizer, new: LoadedTokenizer) -> Iterator[str]:
    before, after = old.spec.wrapping, new.spec.wrapping
    for place, key, was, now in zip(
        ("before", "after"), ("bos", "eos"), before, after, strict=True
    ):
        if was and not now:
            yield (
                f"The model was trained with {was[0]} {place} each text, and the new tokenizer "
                f"puts nothing there. Train it with specials.add_{key}=true, or from this base."
            )
    if "mask_token" in old.roles and "mask_token" not in new.roles:
        yield "The new tokenizer has no mask token. Train it with specials.mask, or from this base."


def _by_role(old: LoadedTokenizer, new: LoadedTokenizer) -> dict[int, int]:
    old_ids, new_ids = old.spec.added_ids, new.spec.added_ids
    found = {}
    for roles in (_SIMILAR_ROLES, {role: role for role in new.roles}):  # the same role wins
        for role, old_role in roles.items():
            if new.roles.get(role) in new_ids and old.roles.get(old_role) in old_ids:
                found[new_ids[new.roles[role]]] = old_ids[old.roles[old_role]]
    return found


def _by_bytes(old: LoadedTokenizer, tokens: Mapping[int, Token]) -> dict[bytes, int]:
    """The old ids by their bytes, but for tokens that no text gives, whose rows are untrained."""
    unreachable = set(unreachable_ids(old.spec))
    usable = [i for i, token in tokens.items() if token.kind != "special" and i not in unreachable]
    usable.sort(key=lambda index: _PRECEDENCE[tokens[index].kind], reverse=True)
    return {tokens[index].data: index for index in usable}
