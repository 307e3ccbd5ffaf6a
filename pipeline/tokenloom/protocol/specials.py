"""Work out the added tokens, their roles and the template from `specials.*`, `chat` and a base."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokenloom.config.schema import ChatConfig, SpecialsConfig
from tokenloom.errors import UserError
from tokenloom.protocol.chat import Chat, builtin_chat, own_chat
from tokenloom.tokenizer.loading import STANDARD_ROLES, LoadedTokenizer
from tokenloom.tokenizer.post_processor import Wrapping
from tokenloom.tokenizer.spec import AddedToken

# Counting always cuts it, so that one count serves the models that need it and those that don't.
IMPLICIT_UNK = "<|unk|>"
_END_OF_DOCUMENT = "<|endoftext|>"
# Chat models name the end of a turn as eos_token, and record the end of a document nowhere.
_ENDS_OF_DOCUMENTS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>")
_FIM = ("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>")
# As in <|reserved_special_token_0|>, [unused0], <SPECIAL_20> and [control_8].
_SLOT = re.compile(r"(?i)[<\[]\W?(reserved|unused|special|control|dummy|place.?holder)\D*\d+\W+")


@dataclass(frozen=True)
class Specials:
    """The added tokens, which stand before and after the learned ones, and what they are for."""

    first: tuple[AddedToken, ...]
    last: tuple[AddedToken, ...]
    roles: dict[str, str]
    """From `eos_token`, `image_token` and the like to the token's text."""
    end_of_document: str | None
    chat: Chat | None
    inherited_stops: tuple[str, ...] = ()
    """The added tokens at which the base stops, such as the end of a tool call."""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(token.text for token in (*self.first, *self.last))

    @property
    def cut(self) -> tuple[str, ...]:
        """What counting takes out of the text."""
        return tuple(sorted({*self.texts, IMPLICIT_UNK}))

    @property
    def stop_tokens(self) -> tuple[str, ...]:
        end_of_turn = self.chat.end_of_turn if self.chat else None
        own = self.roles.get("eos_token"), end_of_turn, self.end_of_document
        return _distinct((*own, *self.inherited_stops))


def spare_tokens(tokenizer: LoadedTokenizer) -> dict[int, str]:
    """By id, the special tokens and numbered slots that no role or template has a use for."""
    before, after = tokenizer.spec.wrapping
    used = {*tokenizer.roles.values(), *before, *after}
    return {
        index: token.spelling
        for index, token in tokenizer.spec.tokens.items()
        if (token.kind == "special" or is_slot(token.spelling))
        and token.spelling not in used
        and not any(token.spelling in template for template in tokenizer.templates.values())
    }


def is_slot(text: str) -> bool:
    """Whether a token is named as one that was kept free for later."""
    return bool(_SLOT.fullmatch(text))


def plan_specials(
    config: SpecialsConfig,
    chat_config: ChatConfig,
    base: LoadedTokenizer | None,
    *,
    needs_unk: bool,
) -> Specials:
    inherited = base.spec.added_tokens if base else ()
    roles = _named_roles(config, base)
    if needs_unk:
        roles.setdefault("unk_token", IMPLICIT_UNK)
    others = (*_fim_tokens(config.fim), *config.extra)
    others += tuple(f"<|reserved_{index}|>" for index in range(config.reserved))
    sentinels = tuple(f"<extra_id_{index}>" for index in reversed(range(config.sentinels)))

    declared = (*roles.values(), *others, *sentinels, *(token.text for token in inherited))
    chat = _plan_chat(config, chat_config, base, roles, declared)
    end_of_document = _end_of_document(config, chat)
    if eos := config.eos or (chat and chat.end_of_turn) or end_of_document:
        roles["eos_token"] = eos
    _check_additions(config, roles)

    leading = [roles.get(f"{role}_token") for role in ("pad", "unk", "bos")]
    special = _distinct(
        (*leading, end_of_document, *(chat.special if chat else ()), *roles.values(), *others)
    )
    plain = [text for text in (chat.plain if chat else ()) if text not in special]
    ours = [AddedToken.of(text, special=True) for text in special] + [
        AddedToken.of(text, special=False) for text in plain
    ]
    known = {token.text for token in inherited}
    ours = [token for token in ours if token.text not in {*known, *sentinels}]
    at_end = [AddedToken.of(text, special=True) for text in sentinels if text not in known]

    early = tuple(token for token in inherited if base and token.id < base.size / 2)
    late = inherited[len(early) :]
    position = config.position
    if position == "first":
        early, late = inherited, ()
    elif position == "last":
        early, late = (), inherited
    stops = tuple(token.text for token in inherited if base and token.id in base.stop_ids)
    if position == "last" or (position is None and late and not early):
        return Specials((), (*late, *ours, *at_end), roles, end_of_document, chat, stops)
    return Specials((*early, *ours), (*late, *at_end), roles, end_of_document, chat, stops)


def wanted_wrapping(config: SpecialsConfig, roles: Mapping[str, str]) -> Wrapping:
    """The tokens that `encode` is to put around a text."""
    if config.cls and config.sep:
        return (config.cls,), (config.sep,)
    before = (roles["bos_token"],) if config.add_bos else ()
    return before, (roles["eos_token"],) if config.add_eos else ()


def _named_roles(config: SpecialsConfig, base: LoadedTokenizer | None) -> dict[str, str]:
    roles = dict(base.roles) if base else {}
    for role in (*STANDARD_ROLES, "image", "audio", "video"):
        roles.pop(f"{role}_token", None)
        if value := getattr(config, role):
            roles[f"{role}_token"] = f"<|{role}|>" if value is True else value
    return roles


def _fim_tokens(fim: bool | tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(fim, bool):
        return _FIM if fim else ()
    if len(set(fim)) != 3 or len(fim) != 3:
        raise UserError("specials.fim takes true, or three tokens: [prefix,middle,suffix].")
    return fim


def _end_of_document(config: SpecialsConfig, chat: Chat | None) -> str | None:
    if config.eod != "auto":
        return config.eod
    end_of_turn = chat.end_of_turn if chat else None
    if config.eos not in (None, end_of_turn):
        return config.eos
    return end_of_turn if chat and chat.ends_documents else _END_OF_DOCUMENT


def _plan_chat(
    config: SpecialsConfig,
    chat: ChatConfig,
    base: LoadedTokenizer | None,
    roles: Mapping[str, str],
    declared: Sequence[str],
) -> Chat | None:
    if chat.name not in ("base", "custom"):
        if chat.end_of_turn:
            raise UserError("chat.end_of_turn is for your own template. Set chat.template too.")
        if chat.name == "none":
            return None
        switches = [key for key, value in vars(chat).items() if value is True]
        return builtin_chat(chat.name, add_bos=config.add_bos, switches=switches)
    if chat.template and ("{{" in chat.template or "{%" in chat.template):
        origin, template = "this config", chat.template
    elif chat.template:
        origin, template = chat.template, _read_template(Path(chat.template))
    elif chat.name == "base" and base and "default" in base.templates:
        origin, template = "the base", base.templates["default"]
    else:
        raise UserError(f"chat={chat.name} has no template. Set chat.template to a Jinja file.")
    end_of_document = _end_of_document(config, None)
    eos = config.eos or chat.end_of_turn or end_of_document
    return own_chat(
        template,
        origin=origin,
        tokens=_distinct((*declared, end_of_document)),
        roles={**roles, "eos_token": eos} if eos else roles,
        end_of_turn=chat.end_of_turn,
        strict=chat.name == "custom",
    )


def _read_template(path: Path) -> str:
    try:
        return path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"Can't read chat.template={path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"chat.template={path} is not UTF-8. Save it as UTF-8.") from error


def _check_additions(config: SpecialsConfig, roles: Mapping[str, str]) -> None:
    for role, added, rival in (
        ("bos", config.add_bos, config.cls),
        ("eos", config.add_eos, config.sep),
    ):
        token = roles.get(f"{role}_token")
        if added and token is None:
            raise UserError(f"specials.add_{role} has no token to add. Set specials.{role}.")
        if added and config.cls and config.sep and token != rival:
            raise UserError(
                f"With specials.cls and specials.sep, encode adds those. Drop specials.add_{role}."
            )


def _distinct(texts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for text in texts if text))


def closes_prompts(tokenizer: LoadedTokenizer) -> str | None:
    """The EOS that `encode` puts after every text, if the tokenizer is one for generating.

    Encoders and encoder-decoders should have one. They have a mask, a sep, sentinels or a prefix.
    """
    roles, (before, after) = tokenizer.roles, tokenizer.spec.wrapping
    encodes = (
        roles.keys() & {"mask_token", "sep_token"}
        or "<extra_id_0>" in tokenizer.spec.added_texts
        or set(before) - {roles.get("bos_token")}
    )
    if encodes and not tokenizer.templates:
        return None
    return eos if (eos := roles.get("eos_token")) in after else None


def base_specials(base: LoadedTokenizer) -> SpecialsConfig:
    """The `specials.*` that describe a loaded tokenizer."""
    bos, eos, pad, unk, mask, cls, sep = (base.roles.get(f"{r}_token") for r in STANDARD_ROLES)
    before, after = base.spec.wrapping
    config = SpecialsConfig(
        bos=bos,
        eod=eos,  # and eos is left unset, so that it follows the chat if the user chooses another
        pad=pad,
        unk=unk,
        mask=mask,
        cls=cls,
        sep=sep,
        add_bos=not (cls and sep) and bos in before,
        add_eos=not (cls and sep) and eos in after,
        image=base.roles.get("image_token", False),
        audio=base.roles.get("audio_token", False),
        video=base.roles.get("video_token", False),
    )
    if not (template := base.templates.get("default")):
        return config
    added = base.spec.added_texts
    chat = own_chat(
        template, origin="base", tokens=added, roles=base.roles, end_of_turn=None, strict=False
    )
    if chat.end_of_turn != eos or "eos_token" in template:
        return replace(config, eos=eos)
    return replace(config, eod=next((text for text in _ENDS_OF_DOCUMENTS if text in added), eos))
