"""A chat template together with the tokens that it needs: a built-in one, or someone's own."""

import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib.resources import files

from tokenloom.errors import UserError, suggest
from tokenloom.protocol.chat_check import check_template
from tokenloom.protocol.chat_families import FAMILIES


@dataclass(frozen=True)
class Chat:
    name: str
    template: str
    end_of_turn: str | None
    # Markers that join the vocabulary as special tokens, `end_of_turn` among them.
    special: tuple[str, ...]
    # Markers that join as ordinary added tokens, so that `skip_special_tokens` keeps them.
    plain: tuple[str, ...]
    # Whether `end_of_turn` ends a document too.
    ends_documents: bool
    # What `parse_response` reads from tokenizer_config.json.
    response_template: dict[str, object] | None
    notes: tuple[str, ...]
    # Switches that are off, and what they are for.
    hints: tuple[str, ...] = ()


def builtin_chat(name: str, *, add_bos: bool, switches: Collection[str] = ()) -> Chat:
    """One of our templates. With `add_bos`, chats start with BOS even if the family's don't.

    `switches` are the keys under `chat` that are on.
    """
    if name not in FAMILIES:
        raise UserError(f"There is no chat template named {name}. {suggest(name, FAMILIES)}")
    family = FAMILIES[name]
    # A tokenizer holds one template and can't include files, so the shared parts are pasted in.
    parts = ["common"]
    if family.has_tools:
        parts.append("tools")
    if family.always_bos or add_bos:
        parts.append("bos")
    folder = files("tokenloom.protocol") / "templates"
    template = "".join((folder / f"{part}.jinja").read_text("utf-8") for part in [*parts, name])
    chosen = [variant for key, variant in family.variants.items() if key in switches]
    for pattern, text in (edit for variant in chosen for edit in variant.edits):
        template = re.sub(pattern, text, template)
    return Chat(
        name=name,
        template=template,
        end_of_turn=family.end_of_turn,
        special=(
            *family.other_special,
            family.end_of_turn,
            *(t for v in chosen for t in v.special),
        ),
        plain=family.plain,
        ends_documents=family.ends_documents,
        response_template=deepcopy(family.response_template),
        notes=(),
        hints=tuple(v.hint for v in family.variants.values() if v.hint and v not in chosen),
    )


def own_chat(
    template: str,
    *,
    origin: str,
    tokens: Collection[str],
    roles: Mapping[str, str],
    end_of_turn: str | None,
    strict: bool,
) -> Chat:
    """A user's template (`strict`) or a base tokenizer's, checked against the vocabulary.

    `tokens` are the added tokens, and `roles` maps names such as "bos_token" to tokens. Problems
    are errors if `strict`, and otherwise notes: a base's template isn't the user's to correct.
    """
    report = check_template(
        template, origin=origin, tokens=tokens, roles=roles, end_of_turn=end_of_turn
    )
    if strict and report.problems:
        raise UserError(report.problems[0])
    return Chat(
        name="custom" if strict else "base",
        template=template,
        end_of_turn=report.end_of_turn,
        special=(report.end_of_turn,) if report.end_of_turn else (),
        plain=(),
        ends_documents=False,
        response_template=None,
        notes=report.problems + report.notes,
    )
