"""The sections that our model cards are made of, as Markdown. One without content is empty.

Users' text is escaped, so that it stays text. A card ends in a digest of its text, which tells a
card as we wrote it from one that was edited.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from tokenloom.config.files import dump_config
from tokenloom.errors import printable
from tokenloom.folder.public import public_config, public_manifest
from tokenloom.tokenizer.loading import LoadedTokenizer

LOSSLESS = "`decode(encode(text))` gives back any text exactly."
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


def usage(*, chat: bool, model_class: str | None = None) -> str:
    """The example that loads the folder. `model_class` is for a folder that has weights."""
    lines = [
        f"from transformers import {', '.join(filter(None, [model_class, 'AutoTokenizer']))}\n",
        HERE,
        "tokenizer = AutoTokenizer.from_pretrained(name)",
        *([f"model = {model_class}.from_pretrained(name)"] if model_class else []),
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
    """The table of special tokens. Where there are many, those with a role are shown first."""
    shown = sorted(ids, key=lambda token: (token not in roles, ids[token]))[:_SHOWN_TOKENS]
    rows = [
        [cell(token), str(ids[token]), plain(", ".join(roles.get(token, ())))]
        for token in sorted(shown, key=ids.__getitem__)
    ]
    if more := len(ids) - len(shown):
        rows.append([f"and {more:,} more", "", ""])
    return f"## Special tokens\n\n{table(['token', 'id:', 'role'], rows)}" if rows else ""


def roles_by_token(named: Mapping[str, str], stops: Iterable[str] = ()) -> dict[str, list[str]]:
    """Each token's roles, from a mapping of roles such as `eos_token` to their tokens."""
    roles: dict[str, list[str]] = {}
    for role, token in [*named.items(), *(("stops generation", token) for token in stops)]:
        roles.setdefault(token, []).append(role.removesuffix("_token"))
    return roles


def special_tokens_of(tokenizer: LoadedTokenizer, stop_ids: Sequence[int] = ()) -> str:
    ids = {token.text: token.id for token in tokenizer.spec.added_tokens if token.special}
    stops = [token for token in ids if ids[token] in stop_ids]
    return special_tokens(ids, roles_by_token(tokenizer.roles, stops))


def chat_template(template: str | None) -> str:
    if not template:
        return ""
    return f"## Chat template\n\n{folded('The Jinja source', code_block(template, 'jinja'))}"


def limits(notes: Iterable[str], config: Mapping[str, Any], *, lossless: bool = False) -> str:
    """The list of limits, from plain sentences. `config` tells which paths to cut from them."""
    lines = [
        *([LOSSLESS] if lossless else []),
        *map(plain, public_manifest({"limits": list(notes)}, config)["limits"]),
        "Ids are bound to weights: a model works only with the tokenizer that it was trained with "
        "or adapted to.",
    ]
    return "## Limits\n\n" + "\n".join(f"- {line}" for line in lines)


def repeating(command: str, config: Mapping[str, Any]) -> str:
    """How to repeat the run, with its stored config but for the keys that suit it to a machine."""
    shown = {k: v for k, v in public_config(config).items() if k not in _OF_THE_MACHINE}
    if "corpus" in shown:
        shown["corpus"] = {k: v for k, v in shown["corpus"].items() if v not in (None, [], {})}
    parts = ["## Repeating the run", code_block(f"tokenloom {command} --config config.yaml", "sh")]
    if len(text := dump_config(shown)) <= _LONGEST_CONFIG:
        parts.append(folded("The config, with files by name only", code_block(text, "yaml")))
    return "\n\n".join(parts)


def plain(text: str) -> str:
    """Escaped prose, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&~!#$]", r"\\\g<0>", printable(text))


def code(text: str) -> str:
    """A code span that no text can end early."""
    text = printable(text)
    fence = _fence(text, 1)
    padding = " " if text.strip(" ") and (len(fence) > 1 or text != text.strip(" ")) else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def cell(text: str) -> str:
    """A code span for a table, where even such a span ends at a bar."""
    return code(text.replace("|", "\\|"))


def code_block(text: str, language: str) -> str:
    lines = "\n".join(map(printable, text.rstrip("\n").split("\n")))
    fence = _fence(lines, 3)
    return f"{fence}{language}\n{lines}\n{fence}"


def folded(summary: str, markdown: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{markdown}\n\n</details>"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are Markdown. A column whose name ends in a colon is aligned right."""
    header = [column.removesuffix(":") for column in columns]
    rule = ["---:" if column.endswith(":") else "---" for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`*", text))))
