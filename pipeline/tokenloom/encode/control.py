"""Control tokens: which they are, which one ends a document, and how text is kept from them."""

import secrets
from dataclasses import dataclass

from tokenloom.errors import UserError, suggest
from tokenloom.protocol.chat import own_chat
from tokenloom.protocol.chat_check import markers_in
from tokenloom.protocol.specials import base_specials
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.renaming import with_new_names
from tokenloom.tokenizer.spec import TokenizerSpec


@dataclass(frozen=True)
class Hidden:
    """A tokenizer whose control tokens have names that no text holds."""

    spec: TokenizerSpec
    names: dict[str, str]
    """From each control token's own text to its name in `spec`."""
    secret: str
    """Is in each name. It is drawn for each run, and never shows in the ids."""


def hide_control_tokens(tokenizer: LoadedTokenizer, *, hide: bool) -> Hidden:
    """It also turns dropout off, since shards are the same every time."""
    secret = secrets.token_hex(8)
    tokens = control_tokens(tokenizer) if hide else []
    spec = tokenizer.spec.replace(model=tokenizer.spec.model.without_dropout())
    # The first character is rare, so that the search for these tokens seldom stops.
    names = {text: f"~{secret}{at}~" for at, text in enumerate(tokens)}
    return Hidden(with_new_names(spec, names), names, secret)


def control_tokens(tokenizer: LoadedTokenizer) -> list[str]:
    """The special tokens, and the markers of chats, such as `<think>`. Not added words."""
    templates, roles = "".join(tokenizer.templates.values()), tokenizer.roles.values()

    def is_marker(text: str) -> bool:
        bracketed = text[:1] + text[-1:] in ("<>", "[]")
        return markers_in([text]) == [text] or (bracketed and text in templates)

    added = tokenizer.spec.added_tokens
    return [t.text for t in added if t.special or t.text in roles or is_marker(t.text)]


def end_of_turn(tokenizer: LoadedTokenizer) -> str | None:
    if not (template := tokenizer.templates.get("default")):
        return None
    added, roles = tokenizer.spec.added_texts, tokenizer.roles
    chat = own_chat(template, origin="", tokens=added, roles=roles, end_of_turn=None, strict=False)
    return chat.end_of_turn


def end_of_document(tokenizer: LoadedTokenizer, name: str, wanted: str | None) -> tuple[str, int]:
    """The token that follows each document, with its id: the `wanted` one, else the tokenizer's."""
    ids = {**tokenizer.spec.model.vocabulary, **tokenizer.spec.added_ids}
    token = wanted or base_specials(tokenizer).eod
    if not wanted and token and token == end_of_turn(tokenizer):
        stops = [each.text for each in tokenizer.spec.added_tokens if each.id in tokenizer.stop_ids]
        others = [stop for stop in stops if stop != token]
        token = others[0] if len(others) == 1 else token
    if token in ids:
        return token, ids[token]
    choices = control_tokens(tokenizer)
    if wanted:
        advice = suggest(wanted, choices) if choices else "Name one as tokenizer.json spells it."
        raise UserError(f"eod={wanted} is not a token of {name}. {advice}")
    example = tokenizer.roles.get("sep_token") or next(reversed(choices), "TOKEN")
    raise UserError(f"{name} names no token that ends a document. Name one, as 'eod={example}'.")
