"""Fit another tokenizer to a model: what it keeps of the base's settings, and what it loses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tokenloom.adapt.matching import matched
from tokenloom.adapt.source import TEMPLATE_SETTINGS, Made, Source
from tokenloom.config.schema import ChatConfig
from tokenloom.protocol.chat_check import written_texts
from tokenloom.protocol.specials import base_specials, plan_specials
from tokenloom.tokenizer.legacy import wrapping_of
from tokenloom.tokenizer.loading import Pretrained

# These say what the model takes. The others say how a tokenizer treats text.
_MODEL_SETTINGS: tuple[str, ...] = ("processor_class", "truncation_side", "pad_token_type_id")


def fitted(base: Source, given: Source) -> tuple[Source, list[str]]:
    """Where `given` names no token for a role, or has no template, the base's serves if it can."""
    old, new = base.tokenizer, given.tokenizer
    added = _added(new)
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
    )
    settings = {**given.settings, **{k: v for k, v in base.settings.items() if k in inherited}}
    return Source(tokenizer, settings), [*notes, *_losses(old, tokenizer)]


def transplanted(old: Pretrained, new: Source, notes: Sequence[str]) -> Made:
    tokenizer = new.tokenizer
    chat = ChatConfig("base" if "default" in tokenizer.templates else "none")
    config = base_specials(tokenizer)
    stops = plan_specials(config, chat, tokenizer, needs_unk=False).stop_tokens
    change = replace(matched(old, tokenizer), stop_tokens=stops, notes=tuple(notes))
    return Made(change, new.settings)


def _added(tokenizer: Pretrained) -> set[str]:
    return {token["content"] for token in tokenizer.spec["added_tokens"]}


def _lacking_markers(old: Pretrained, added: set[str], roles: Mapping[str, str]) -> list[str]:
    """The base's special tokens that its templates would write as plain text."""
    written = "\n".join(
        text for t in old.templates.values() for text in written_texts(t, old.roles | dict(roles))
    )
    specials = (token["content"] for token in old.spec["added_tokens"] if token["special"])
    return [token for token in specials if token not in added and token in written]


def _losses(old: Pretrained, new: Pretrained) -> Iterator[str]:
    before, after = (wrapping_of(each.spec["post_processor"]) for each in (old, new))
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
