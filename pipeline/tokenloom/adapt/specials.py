"""Apply the keys `specials.*` and `chat` to a base. What they don't name stays as it is."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any

from tokenloom.adapt.change import BaseEncoder, Change
from tokenloom.config.adapting import SpecialsChanges
from tokenloom.config.schema import ChatConfig, SpecialsConfig
from tokenloom.errors import UserError, plural, suggest
from tokenloom.folder.configured import ConfiguredTokenizer
from tokenloom.folder.verify import added_since
from tokenloom.protocol.specials import (
    Specials,
    base_specials,
    is_slot,
    plan_specials,
    spare_tokens,
    wanted_wrapping,
)
from tokenloom.tokenizer.byte_level import guarded_decoders
from tokenloom.tokenizer.classes import TEMPLATE_SETTINGS
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.masking import with_mask_taking_space, with_trimmed_offsets
from tokenloom.tokenizer.post_processor import build_processors
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.renumbering import with_every_id, with_names
from tokenloom.tokenizer.spec import AddedToken, TokenizerSpec

_WRAPPING_KEYS = {"add_bos", "add_eos", "bos", "eos", "cls", "sep"}
# In a template's source these would end a string or begin a tag.
_JINJA_SYNTAX = re.compile(r"""['"\\{}%#\n]""")


def change_specials(
    base: ConfiguredTokenizer, changes: SpecialsChanges, chat: ChatConfig
) -> Change:
    """Add, rename and assign special tokens, and set the template. New tokens take the next ids."""
    given, kept = changes.changed(), {index: index for index in range(base.size)}
    if not given and chat == ChatConfig("base"):
        return Change(base, kept, pieces={})
    old, keeps_chat = _renamed(base, given.pop("rename", {})), chat.name == "base"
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
    spec = _with_guarded_decoder(spec, added_since(base.spec, spec))
    if spec.padding and (pad := roles.get("pad_token")):
        spec = spec.with_pad_token(pad, spec.model.vocabulary[pad])
    rewrapped = wanted_wrapping(config, roles) != wanted_wrapping(inherited, old.roles)
    if rewrapped and given.keys() & _WRAPPING_KEYS:
        spec = _with_wrapping(spec, config, roles)

    mask = roles.get("mask_token")
    if mask and config.mask_takes_space and "mask_token" not in old.roles:
        spec = with_trimmed_offsets(with_mask_taking_space(spec, mask), trim=True)

    new = replace(old, spec=spec, size=spec.model.size, roles=roles)
    notes = tuple(_notes(base, new, changes))
    change = Change(new, kept, _old_pieces(base, spec), notes=notes)
    if not keeps_chat:
        return _with_chat(change, specials)
    if roles.get("eos_token") != old.roles.get("eos_token") or "eod" in given:
        return replace(change, stop_tokens=specials.stop_tokens)
    return change


def free_slots_hint(base: LoadedTokenizer, new: LoadedTokenizer) -> str | None:
    """Say so if special tokens were appended that could have had the ids of free slots."""
    appended = [t.text for t in new.spec.added_tokens if t.id >= base.size and not is_slot(t.text)]
    spare = sorted(spare_tokens(new).items()) if appended else []
    if not (slots := [text for index, text in spare if index < base.size and is_slot(text)]):
        return None
    pairs = ",".join(f"'{old}':'{text}'" for old, text in zip(slots, appended[:3], strict=False))
    return (
        f"The base has {plural(len(slots), 'free slot')}. To use those and not grow the "
        f'vocabulary, add "specials.rename={{{pairs}}}".'
    )


def with_markers(change: Change, base: LoadedTokenizer, markers: Sequence[str]) -> Change:
    """`change`, followed by added tokens that aren't special, so decoding never skips them."""
    if not markers:
        return change
    before = change.tokenizer.spec
    for token in before.added_tokens:
        if token.special and token.text in markers:
            raise UserError(
                f"markers names {token.text}, which is a special token and so is skipped in "
                "decoding. Choose another text, or leave it out."
            )
    spec = _with_added(before, [AddedToken.of(text, special=False) for text in markers], ())
    spec = _with_guarded_decoder(spec, added_since(before, spec))
    tokenizer = replace(change.tokenizer, spec=spec, size=spec.model.size)
    notes = (*change.notes, *_ordinary_before(before, spec))
    return replace(change, tokenizer=tokenizer, pieces=_old_pieces(base, spec), notes=notes)


def _old_pieces(base: LoadedTokenizer, spec: TokenizerSpec) -> dict[int, tuple[int, ...]]:
    """From each new added token's id to the base's tokens for its text."""
    if not (new := [token for token in spec.added_tokens if token.id >= base.size]):
        return {}
    encoder = BaseEncoder(base.spec)
    return {token.id: encoder.encode(token.text.encode()) for token in new}


def _with_chat(change: Change, specials: Specials) -> Change:
    """Replace the base's templates with the chosen one, or with none."""
    tokenizer, chat, notes = change.tokenizer, specials.chat, change.notes
    settings = {k: v for k, v in tokenizer.settings.items() if k not in TEMPLATE_SETTINGS}
    if not chat:
        return replace(change, tokenizer=replace(tokenizer, templates={}, settings=settings))
    if chat.response_template:
        settings["response_template"] = chat.response_template
    if not tokenizer.templates:
        notes += ("The model has not learned this chat template. Fine-tune it on chats first.",)
    if not re.search(r"\btools\b", chat.template):
        notes += (
            "This chat template has no place for tools, and leaves out any that a conversation "
            "has. For tools, choose chat=qwen3, llama3 or mistral.",
        )
    return replace(
        change,
        tokenizer=replace(tokenizer, templates={"default": chat.template}, settings=settings),
        stop_tokens=specials.stop_tokens,
        notes=notes + chat.notes + chat.hints,
        chat=chat,
    )


def _renamed(tokenizer: ConfiguredTokenizer, names: Mapping[str, str]) -> ConfiguredTokenizer:
    """Give spare tokens new names, in the templates too. Their ids and rows stay."""
    if not names:
        return tokenizer
    _check_names(tokenizer.spec, names)
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def in_template(match: re.Match[str]) -> str:
        if _JINJA_SYNTAX.search(new := names[match[0]]):
            raise UserError(
                f"The chat template writes {match[0]}, and can't be made to write {new}. "
                "In specials.rename, choose a name without quotes, braces, \\, % and #."
            )
        return new

    return replace(
        tokenizer,
        spec=with_names(tokenizer.spec, names),
        roles={role: names.get(token, token) for role, token in tokenizer.roles.items()},
        templates={k: pattern.sub(in_template, text) for k, text in tokenizer.templates.items()},
        settings={
            key: _in_setting(value, names) if key in TEMPLATE_SETTINGS else value
            for key, value in tokenizer.settings.items()
        },
    )


def _config(
    inherited: SpecialsConfig, given: Mapping[str, Any], spec: TokenizerSpec
) -> SpecialsConfig:
    config = replace(inherited, **given)
    taken = {*spec.model.vocabulary, *config.extra}
    free = (text for index in count() if (text := f"<|reserved_{index}|>") not in taken)
    return replace(config, extra=(*config.extra, *islice(free, config.reserved)), reserved=0)


def _check_unknown(spec: TokenizerSpec, wanted: str | None) -> None:
    """Refuse to move the unknown role: the model goes on giving the id that it was trained with."""
    index = spec.model.unknown_id
    if index is not None and spec.model.vocabulary.get(wanted or "") != index:
        raise UserError(
            f"The base encodes unknown text as {spec.tokens[index].spelling}, so specials.unk "
            "can't be another token. specials.rename gives that one a new name."
        )


def _with_added(
    spec: TokenizerSpec, wanted: Iterable[AddedToken], special: Collection[str]
) -> TokenizerSpec:
    """Add tokens, and make those in `special` special. A text that is a token keeps its id."""
    vocabulary, next_ids = spec.model.vocabulary, count(spec.model.size)
    added = {token.text: token for token in spec.added_tokens}
    for token in wanted:
        if (text := token.text) not in added:
            added[text] = token.with_id(vocabulary[text] if text in vocabulary else next(next_ids))
    tokens = [token.as_special() if text in special else token for text, token in added.items()]
    return with_every_id(spec.replace(added_tokens=sorted(tokens, key=lambda token: token.id)))


def _with_guarded_decoder(spec: TokenizerSpec, specials: Collection[str]) -> TokenizerSpec:
    """Keep a byte-level decoder from garbling special tokens that aren't ASCII."""
    if not spec.maps_bytes or all(text.isascii() for text in specials):
        return spec
    learned = {spec.model.merged(*pair) for pair in spec.model.merges}
    return spec.replace(decoders=guarded_decoders(spec.decoders, specials, learned))


def _with_wrapping(
    spec: TokenizerSpec, config: SpecialsConfig, roles: Mapping[str, str]
) -> TokenizerSpec:
    """Rebuild what `encode` puts around a text."""
    wrapping, segments = wanted_wrapping(config, roles), bool(config.cls and config.sep)
    built = build_processors(wrapping, spec.model.vocabulary, segments=segments)
    offsets = [step for step in spec.post_processors if step.kind == "ByteLevel"]
    return spec.replace(post_processors=[*offsets, *built])


def _ordinary_before(old: TokenizerSpec, new: TokenizerSpec) -> Iterator[str]:
    for text in added_since(old, new):
        if text in old.model.vocabulary and text.isalnum():
            yield (
                f"{text} was an ordinary token. It keeps its id, and is now cut out of any text "
                "that has it, even from inside a word."
            )


def _notes(old: LoadedTokenizer, new: LoadedTokenizer, changes: SpecialsChanges) -> Iterator[str]:
    yield from _ordinary_before(old.spec, new.spec)
    if changes.rename:
        yield "Renamed tokens keep their rows. A spare token's row needs training like a new one."
    eos = new.roles.get("eos_token")
    if eos and eos == new.roles.get("pad_token"):
        yield (
            f"pad_token is eos_token ({eos}), so collators won't teach the model to stop. "
            "Set specials.pad to a token of its own."
        )


def _in_setting(value: object, names: Mapping[str, str]) -> object:
    """Rename tokens in a setting, which may hold them as text and in regular expressions."""
    if isinstance(value, dict):
        return {key: _in_setting(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_setting(each, names) for each in value]
    if not isinstance(value, str):
        return value
    forms = {re.escape(old): re.escape(new) for old, new in names.items()} | dict(names)
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(pattern, lambda match: forms[match[0]], value)


def _check_names(spec: TokenizerSpec, names: Mapping[str, str]) -> None:
    model, vocabulary, added = spec.model, spec.model.vocabulary, spec.added_texts
    for old, new in names.items():
        if old not in vocabulary:
            raise UserError(
                f"specials.rename names {old}, which the base lacks. {suggest(old, added)}"
            )
        if new == old or (new in vocabulary and new not in names):
            raise UserError(
                f"specials.rename gives the name {new}, which is taken. Choose another."
            )
        if list(names.values()).count(new) > 1:
            raise UserError(f"specials.rename gives the name {new} twice. Give each token its own.")
    in_use = {token for pair in model.merges for token in (*pair, model.merged(*pair))}
    if ordinary := names.keys() - added:  # such as BERT's [unused0], which no text gives
        spare = {*unreachable_ids(spec), *split_apart_ids(spec)}
        in_use |= {token for token in ordinary if vocabulary[token] not in spare}
    if used := [old for old in names if old in in_use]:
        raise UserError(
            f"specials.rename names {used[0]}, which ordinary text needs. "
            "Rename a spare token, or add a new one with specials.extra."
        )
