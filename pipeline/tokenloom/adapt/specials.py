"""Apply `specials.*` and `chat` to a base. What they don't name stays as it is."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from tokenloom.adapt.renaming import renamed
from tokenloom.adapt.source import TEMPLATE_SETTINGS, Source, new_specials
from tokenloom.config.commands import SpecialsChanges
from tokenloom.config.schema import ChatConfig, SpecialsConfig
from tokenloom.errors import UserError
from tokenloom.protocol.chat import Chat
from tokenloom.protocol.specials import base_specials, plan_specials, wanted_wrapping
from tokenloom.tokenizer.byte_level import guarded_decoders
from tokenloom.tokenizer.legacy import maps_bytes, merged, tokens_of, unknown_id, vocabulary_of
from tokenloom.tokenizer.loading import Pretrained
from tokenloom.tokenizer.post_processor import build_processors
from tokenloom.tokenizer.renumbering import with_every_id
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec
from tokenloom.tokenizer.steps import chain, unchain

_WRAPPING_KEYS = {"add_bos", "add_eos", "bos", "eos", "cls", "sep"}


@dataclass(frozen=True)
class WithSpecials:
    source: Source
    chat: Chat | None = None
    """The template, if it is a new one."""
    stop_tokens: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def with_specials(base: Source, changes: SpecialsChanges, chat: ChatConfig) -> WithSpecials:
    """Every id of `base` must be in its model's vocabulary. New tokens take the next ids."""
    given = changes.changed()
    if not given and chat == ChatConfig("base"):
        return WithSpecials(base)
    source = renamed(base, given.pop("rename", {}))
    old, keeps_chat = source.tokenizer, chat.name == "base"
    inherited = base_specials(old)
    # With another template, eos_token follows that.
    config = _config(inherited if keeps_chat else replace(inherited, eos=None), given, old.spec)
    if chat == ChatConfig("base") and "default" not in old.templates:
        chat = ChatConfig("none")
    specials = plan_specials(config, chat, old, needs_unk=False)
    roles = specials.roles
    if "unk" in given:
        _check_unknown(old.spec, roles.get("unk_token"))

    promoted = [AddedToken.of(text, special=True) for text in changes.rename.values()]
    wanted = [*specials.first, *specials.last, *promoted]
    spec = _with_added(old.spec, wanted, {*config.extra, *roles.values()})
    new = replace(old, spec=spec, size=len(spec["model"]["vocab"]), roles=roles)
    spec = spec | _decoder(spec, new_specials(base.tokenizer, new)) | _padding(spec, roles)
    rewrapped = wanted_wrapping(config, roles) != wanted_wrapping(inherited, old.roles)
    if rewrapped and given.keys() & _WRAPPING_KEYS:
        spec |= _post_processor(spec, config, roles)
    new = replace(new, spec=spec)

    notes = tuple(_notes(base.tokenizer, new, changes))
    if keeps_chat:
        moved = roles.get("eos_token") != old.roles.get("eos_token") or "eod" in given
        stops = specials.stop_tokens if moved else ()
        return WithSpecials(Source(new, source.settings), None, stops, notes)
    settings = {k: v for k, v in source.settings.items() if k not in TEMPLATE_SETTINGS}
    if not specials.chat:
        return WithSpecials(Source(replace(new, templates={}), settings), notes=notes)
    if specials.chat.response_template:
        settings["response_template"] = specials.chat.response_template
    new = replace(new, templates={"default": specials.chat.template})
    if not old.templates:
        notes += ("The model has not learned this chat template. Fine-tune it on chats first.",)
    notes += specials.chat.notes
    return WithSpecials(Source(new, settings), specials.chat, specials.stop_tokens, notes)


def _config(
    inherited: SpecialsConfig, given: Mapping[str, Any], spec: TokenizerSpec
) -> SpecialsConfig:
    config = replace(inherited, **given)
    taken = {*vocabulary_of(spec), *config.extra}
    free = (text for index in count() if (text := f"<|reserved_{index}|>") not in taken)
    return replace(config, extra=(*config.extra, *islice(free, config.reserved)), reserved=0)


def _check_unknown(spec: TokenizerSpec, wanted: str | None) -> None:
    """The model goes on giving the id that it was trained with, so the role can't move from it."""
    if (index := unknown_id(spec)) is not None and vocabulary_of(spec).get(wanted or "") != index:
        raise UserError(
            f"The base encodes unknown text as {tokens_of(spec)[index].spelling}, so specials.unk "
            "can't be another token. specials.rename gives that one a new name."
        )


def _with_added(
    spec: TokenizerSpec, wanted: Iterable[AddedToken], special: Collection[str]
) -> TokenizerSpec:
    """A text that is a token already keeps its id. Those in `special` become special."""
    vocabulary, next_ids = vocabulary_of(spec), count(len(spec["model"]["vocab"]))
    added = {token["content"]: token for token in spec["added_tokens"]}
    for token in wanted:
        if (text := token["content"]) not in added:
            added[text] = token | {"id": vocabulary[text] if text in vocabulary else next(next_ids)}
    entries = [t | {"special": t["special"] or text in special} for text, t in added.items()]
    return with_every_id(spec | {"added_tokens": sorted(entries, key=lambda token: token["id"])})


def _decoder(spec: TokenizerSpec, specials: Collection[str]) -> TokenizerSpec:
    if not maps_bytes(spec) or all(text.isascii() for text in specials):
        return {}
    model = spec["model"]
    learned = {merged(model, *pair) for pair in model.get("merges", ())}
    steps = guarded_decoders(unchain(spec["decoder"], "decoders"), specials, learned)
    return {"decoder": chain(steps, "decoders")}


def _padding(spec: TokenizerSpec, roles: Mapping[str, str]) -> TokenizerSpec:
    if not (spec.get("padding") and (pad := roles.get("pad_token"))):
        return {}
    return {"padding": spec["padding"] | {"pad_token": pad, "pad_id": vocabulary_of(spec)[pad]}}


def _post_processor(
    spec: TokenizerSpec, config: SpecialsConfig, roles: Mapping[str, str]
) -> TokenizerSpec:
    wrapping, segments = wanted_wrapping(config, roles), bool(config.cls and config.sep)
    built = build_processors(wrapping, vocabulary_of(spec), segments=segments)
    offsets = [s for s in unchain(spec["post_processor"], "processors") if s["type"] == "ByteLevel"]
    return {"post_processor": chain([*offsets, *built], "processors")}


def _notes(old: Pretrained, new: Pretrained, changes: SpecialsChanges) -> Iterator[str]:
    vocabulary = vocabulary_of(old.spec)
    for text in new_specials(old, new):
        if text in vocabulary and text.isalnum():
            yield (
                f"{text} was an ordinary token. It keeps its id, and is now cut out of any text "
                "that has it, even from inside a word."
            )
    if changes.rename:
        yield "Renamed tokens keep their rows. A spare token's row needs training like a new one."
    eos = new.roles.get("eos_token")
    if eos and eos == new.roles.get("pad_token"):
        yield (
            f"pad_token is eos_token ({eos}), so collators won't teach the model to stop. "
            "Set specials.pad to a token of its own."
        )
