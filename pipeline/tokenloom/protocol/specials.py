"""From `specials.*`, `chat` and a base to the added tokens, their roles and the template."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.config.schema import ChatConfig, SpecialsConfig
from tokenloom.errors import UserError
from tokenloom.loading import Pretrained
from tokenloom.protocol.chat import Chat, builtin_chat, own_chat

# Counting always cuts it, so that one count serves the models that need it and those that don't.
IMPLICIT_UNK = "<|unk|>"
STANDARD_ROLES = ("bos", "eos", "pad", "unk", "mask", "cls", "sep")
_END_OF_DOCUMENT = "<|endoftext|>"
_FIM = ("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>")

Added = dict[str, Any]
"""An entry of `added_tokens` in `tokenizer.json`."""


@dataclass(frozen=True)
class Specials:
    first: tuple[Added, ...]
    last: tuple[Added, ...]
    roles: dict[str, str]
    """From `eos_token`, `image_token` and the like to the token's text."""
    end_of_document: str | None
    chat: Chat | None

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(token["content"] for token in (*self.first, *self.last))

    @property
    def cut(self) -> tuple[str, ...]:
        """What counting takes out of the text."""
        return tuple(sorted({*self.texts, IMPLICIT_UNK}))

    @property
    def stop_tokens(self) -> tuple[str, ...]:
        end_of_turn = self.chat.end_of_turn if self.chat else None
        return _distinct((self.roles.get("eos_token"), end_of_turn, self.end_of_document))


def plan_specials(
    config: SpecialsConfig, chat_config: ChatConfig, base: Pretrained | None, *, needs_unk: bool
) -> Specials:
    inherited = base.spec["added_tokens"] if base else []
    roles = _named_roles(config, base)
    if needs_unk:
        roles.setdefault("unk_token", IMPLICIT_UNK)
    others = (*_fim_tokens(config.fim), *config.extra)
    others += tuple(f"<|reserved_{index}|>" for index in range(config.reserved))
    sentinels = tuple(f"<extra_id_{index}>" for index in reversed(range(config.sentinels)))

    declared = (*roles.values(), *others, *sentinels, *(token["content"] for token in inherited))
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
    ours = [added_token(text, special=True) for text in special] + [
        added_token(text, special=False) for text in plain
    ]
    known = {token["content"] for token in inherited}
    ours = [token for token in ours if token["content"] not in {*known, *sentinels}]
    at_end = [added_token(text, special=True) for text in sentinels if text not in known]

    early = [token for token in inherited if base and token["id"] < base.size / 2]
    late = inherited[len(early) :]
    position = config.position
    if position == "first":
        early, late = inherited, []
    elif position == "last":
        early, late = [], inherited
    if position == "last" or (position is None and late and not early):
        return Specials((), (*late, *ours, *at_end), roles, end_of_document, chat)
    return Specials((*early, *ours), (*late, *at_end), roles, end_of_document, chat)


def _named_roles(config: SpecialsConfig, base: Pretrained | None) -> dict[str, str]:
    roles = dict(base.roles) if base else {}
    for role in (*STANDARD_ROLES, "image", "audio", "video"):
        roles.pop(f"{role}_token", None)
        if value := getattr(config, role):
            roles[f"{role}_token"] = f"<|{role}|>" if value is True else value
    return roles


def _fim_tokens(fim: bool | tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(fim, bool):
        return _FIM * fim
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
    base: Pretrained | None,
    roles: Mapping[str, str],
    declared: Sequence[str],
) -> Chat | None:
    if chat.name not in ("base", "custom"):
        if chat.end_of_turn:
            raise UserError("chat.end_of_turn is for your own template. Set chat.template too.")
        return None if chat.name == "none" else builtin_chat(chat.name, add_bos=config.add_bos)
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


def added_token(text: str, *, special: bool) -> Added:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"content": text, **flags, "special": special}


def _distinct(texts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for text in texts if text))
