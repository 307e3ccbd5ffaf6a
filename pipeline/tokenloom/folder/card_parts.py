"""What every model card of ours is made of. Each part is Markdown, or empty if it has no content.

A card ends in a digest of its text, which tells a card as we wrote it from one that was edited.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from tokenloom.config.files import dump_config
from tokenloom.folder.markdown import cell, code_block, folded, plain, table
from tokenloom.folder.public import public_config, public_manifest
from tokenloom.tokenizer.loading import Pretrained

HERE = 'name = "."  # this folder, or its id on the Hub'
"""The line of the usage example that `publish` gives the repository's id."""

_SEAL = re.compile(r"^<!-- tokenloom card 1 (\w+) -->$", re.MULTILINE)
_SHOWN_TOKENS = 40
_LONGEST_CONFIG = 20_000
_OF_THE_MACHINE = ("threads", "memory", "cluster", "engine")


def write_card(metadata: Mapping[str, Any], parts: Iterable[str]) -> str:
    body = "\n\n".join(filter(None, parts))
    return with_metadata(metadata, f"\n{body}\n\n<!-- tokenloom card 1 {_digest(body)} -->\n")


def with_metadata(metadata: Mapping[str, Any], body: str) -> str:
    return f"---\n{yaml.safe_dump(dict(metadata), allow_unicode=True)}---\n{body}"


def unedited_text(body: str) -> str | None:
    """The text that `write_card` was given, or None if `body` is no longer just that."""
    body = body.replace("\r\n", "\n")
    seal, text = _SEAL.search(body), _SEAL.sub("", body).strip()
    return text if seal and seal[1] == _digest(text) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]


def usage(*, chat: bool, model_class: str | None = None) -> str:
    """`model_class` is an Auto class of transformers, for a folder that has weights."""
    lines = [
        f"from transformers import {', '.join(filter(None, [model_class, 'AutoTokenizer']))}\n",
        HERE,
        "tokenizer = AutoTokenizer.from_pretrained(name)",
        *[f"model = {model_class}.from_pretrained(name)"] * bool(model_class),
        'print(tokenizer("Hello, world!").input_ids)',
    ]
    if chat:
        lines += [
            '\nchat = [{"role": "user", "content": "Hello!"}]',
            "print(tokenizer.apply_chat_template(chat, tokenize=False, "
            "add_generation_prompt=True))",
        ]
    return code_block("\n".join(lines), "python")


def special_tokens(ids: Mapping[str, int], roles: Mapping[str, Sequence[str]]) -> str:
    """Both go by the token's text. Where there are many, those with a role are shown first."""
    shown = sorted(ids, key=lambda token: (token not in roles, ids[token]))[:_SHOWN_TOKENS]
    rows = [
        [cell(token), str(ids[token]), plain(", ".join(roles.get(token, ())))]
        for token in sorted(shown, key=ids.__getitem__)
    ]
    if more := len(ids) - len(shown):
        rows.append([f"and {more:,} more", "", ""])
    return f"## Special tokens\n\n{table(['token', 'id:', 'role'], rows)}" if rows else ""


def roles_by_token(named: Mapping[str, str], stops: Iterable[str] = ()) -> dict[str, list[str]]:
    """`named` goes from a role, such as eos_token, to its token."""
    roles: dict[str, list[str]] = {}
    for role, token in [*named.items(), *(("stops generation", token) for token in stops)]:
        roles.setdefault(token, []).append(role.removesuffix("_token"))
    return roles


def special_tokens_of(tokenizer: Pretrained, stop_ids: Sequence[int] = ()) -> str:
    added = tokenizer.spec["added_tokens"]
    ids = {token["content"]: token["id"] for token in added if token["special"]}
    stops = [token for token in ids if ids[token] in stop_ids]
    return special_tokens(ids, roles_by_token(tokenizer.roles, stops))


def chat_template(template: str | None) -> str:
    if not template:
        return ""
    return f"## Chat template\n\n{folded('The Jinja source', code_block(template, 'jinja'))}"


def limits(notes: Iterable[str], config: Mapping[str, Any], *, lossless: bool = False) -> str:
    """`notes` are plain sentences, and `config` is the stored config of the run."""
    lines = [
        *["`decode(encode(text))` gives back any text exactly."] * lossless,
        *map(plain, public_manifest({"limits": list(notes)}, config)["limits"]),
        "Ids are bound to weights: a model works only with the tokenizer that it was trained with "
        "or adapted to.",
    ]
    return "## Limits\n\n" + "\n".join(f"- {line}" for line in lines)


def repeating(command: str, config: Mapping[str, Any]) -> str:
    """`config` is the stored config. What only suits it to a machine is left out."""
    shown = {k: v for k, v in public_config(config).items() if k not in _OF_THE_MACHINE}
    if "corpus" in shown:
        shown["corpus"] = {k: v for k, v in shown["corpus"].items() if v not in (None, [], {})}
    parts = ["## Repeating the run", code_block(f"tokenloom {command} --config config.yaml", "sh")]
    if len(text := dump_config(shown)) <= _LONGEST_CONFIG:
        parts.append(folded("The config, with files by name only", code_block(text, "yaml")))
    return "\n\n".join(parts)
