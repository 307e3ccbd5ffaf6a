"""Apply `specials.*` and `chat` to a base. What they don't name stays as it is."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from tokenloom.adapt.learning import pinned
from tokenloom.adapt.renaming import renamed
from tokenloom.adapt.renumbering import Spec, merged
from tokenloom.adapt.source import TEMPLATE_SETTINGS, Source
from tokenloom.artifact.assemble import guarded_decoders
from tokenloom.config.roots.adapt import SpecialsChanges
from tokenloom.config.schema import ChatConfig, SpecialsConfig
from tokenloom.errors import UserError
from tokenloom.loading import Pretrained
from tokenloom.protocol.chat import Chat
from tokenloom.protocol.inherit import base_specials
from tokenloom.protocol.post_processor import build_processor, wanted_wrapping
from tokenloom.protocol.specials import Added, Specials, added_token, plan_specials
from tokenloom.text.parts import chain, unchain
from tokenloom.text.token_bytes import maps_bytes, tokens_of, vocabulary_of

_WRAPPING_KEYS = {"add_bos", "add_eos", "bos", "eos", "cls", "sep"}


@dataclass(frozen=True)
class WithSpecials:
    source: Source
    chat: Chat | None
    """The template, if it is a new one."""
    stop_tokens: tuple[str, ...]
    notes: tuple[str, ...]


def with_specials(base: Source, changes: SpecialsChanges, chat: ChatConfig) -> WithSpecials:
    """The added tokens of `base` must be in its model's vocabulary. New ones take the next ids."""
    given = changes.changed()
    if not given and chat == ChatConfig("base"):
        return WithSpecials(base, None, (), ())
    source = renamed(base, given.pop("rename", {}))
    old, keeps_chat = source.tokenizer, chat.name == "base"
    inherited = SpecialsConfig(**base_specials(old))
    config = _config(inherited, given, old, keeps_chat=keeps_chat)
    untemplated = chat == ChatConfig("base") and "default" not in old.templates
    specials = plan_specials(
        config, ChatConfig("none") if untemplated else chat, old, needs_unk=False
    )
    if "unk" in given:
        _check_unknown(old.spec, specials.roles)

    wanted = [*specials.first, *specials.last]
    wanted += [added_token(text, special=True) for text in changes.rename.values()]
    spec, notes = _with_added(old.spec, wanted, {*config.extra, *specials.roles.values()})
    if padding := spec.get("padding"):
        pad = specials.roles.get("pad_token", padding["pad_token"])
        spec["padding"] = padding | {"pad_token": pad, "pad_id": vocabulary_of(spec)[pad]}
    wrapping = wanted_wrapping(config, specials.roles)
    if given.keys() & _WRAPPING_KEYS and wrapping != wanted_wrapping(inherited, old.roles):
        steps = unchain(spec["post_processor"], "processors")
        built = build_processor(
            wrapping, vocabulary_of(spec), segments=bool(config.cls and config.sep)
        )
        offsets = [step for step in steps if step["type"] == "ByteLevel"]
        spec["post_processor"] = chain([*offsets, *filter(None, [built])], "processors")

    size = len(tokens_of(spec))
    new = Source(replace(old, spec=spec, size=size, roles=specials.roles), source.settings)
    if keeps_chat:
        stops = specials.stop_tokens if given.keys() & {"eos", "eod"} else ()
        return WithSpecials(new, None, stops, notes)
    notes += specials.chat.notes if specials.chat else ()
    return WithSpecials(_with_chat(new, specials), specials.chat, specials.stop_tokens, notes)


def _config(
    inherited: SpecialsConfig, given: Mapping[str, Any], old: Pretrained, *, keeps_chat: bool
) -> SpecialsConfig:
    if not keeps_chat:  # eos_token follows the new template
        inherited = replace(inherited, eos=None)
    config = replace(inherited, **given)
    taken = {*vocabulary_of(old.spec), *config.extra}
    free = (text for index in count() if (text := f"<|reserved_{index}|>") not in taken)
    return replace(config, extra=(*config.extra, *islice(free, config.reserved)), reserved=0)


def _with_added(
    spec: Spec, wanted: Iterable[Added], special: Collection[str]
) -> tuple[Spec, tuple[str, ...]]:
    """A text that is a token already keeps its id. Those in `special` become special."""
    vocabulary = vocabulary_of(spec)
    added = {token["content"]: token for token in spec["added_tokens"]}
    new = {token["content"]: token for token in wanted if token["content"] not in added}
    next_ids = count(max(tokens_of(spec)) + 1)
    for text, token in new.items():
        added[text] = token | {"id": vocabulary[text] if text in vocabulary else next(next_ids)}
    entries = [
        token | {"special": token["special"] or text in special} for text, token in added.items()
    ]
    spec = spec | {"added_tokens": sorted(entries, key=lambda token: token["id"])}
    model = spec["model"]
    learned = {merged(model, *pair) for pair in model.get("merges", ())}
    if maps_bytes(spec):
        decoders = guarded_decoders(unchain(spec["decoder"], "decoders"), new, learned)
        spec["decoder"] = chain(decoders, "decoders")
    ordinary = [text for text in new if text in vocabulary and (text.isalnum() or text in learned)]
    notes = tuple(
        f"{text} was an ordinary token. It keeps its id, and is now cut out of any text that has "
        "it, even from inside a word."
        for text in ordinary
    )
    return pinned(spec), notes


def _check_unknown(spec: Spec, roles: Mapping[str, str]) -> None:
    """The model goes on giving the id that it was trained with, so the role can't move from it."""
    model = spec["model"]
    unknown = model.get("unk_token")
    if model.get("unk_id") is not None:
        unknown = model["vocab"][model["unk_id"]][0]
    if unknown and unknown != roles.get("unk_token"):
        raise UserError(
            f"The base encodes unknown text as {unknown}, so specials.unk can't be another token. "
            "specials.rename gives that one a new name."
        )


def _with_chat(source: Source, specials: Specials) -> Source:
    chat = specials.chat
    settings = {k: v for k, v in source.settings.items() if k not in TEMPLATE_SETTINGS}
    if chat:
        settings["response_template"] = chat.response_template
    templates = {"default": chat.template} if chat else {}
    return Source(replace(source.tokenizer, templates=templates), settings)
