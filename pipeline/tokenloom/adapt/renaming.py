"""Give spare tokens new names. Their ids and rows stay."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokenloom.adapt.source import TEMPLATE_SETTINGS, Source
from tokenloom.errors import UserError, suggest
from tokenloom.tokenizer.legacy import merged, vocabulary_of
from tokenloom.tokenizer.reachable import split_apart_ids, unreachable_ids
from tokenloom.tokenizer.renumbering import with_names

# In a template's source these would end a string or begin a tag.
_JINJA_SYNTAX = re.compile(r"""['"\\{}%#\n]""")


def renamed(source: Source, names: Mapping[str, str]) -> Source:
    """The added tokens of `source` must be in its model's vocabulary."""
    if not names:
        return source
    tokenizer = source.tokenizer
    _check_names(tokenizer.spec, names)
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def in_template(match: re.Match[str]) -> str:
        if _JINJA_SYNTAX.search(new := names[match[0]]):
            raise UserError(
                f"The chat template writes {match[0]}, and can't be made to write {new}. "
                "In specials.rename, choose a name without quotes, braces, \\, % and #."
            )
        return new

    tokenizer = replace(
        tokenizer,
        spec=with_names(tokenizer.spec, names),
        roles={role: names.get(token, token) for role, token in tokenizer.roles.items()},
        templates={k: pattern.sub(in_template, text) for k, text in tokenizer.templates.items()},
    )
    settings = {
        key: _in_setting(value, names) if key in TEMPLATE_SETTINGS else value
        for key, value in source.settings.items()
    }
    return Source(tokenizer, settings)


def _in_setting(value: Any, names: Mapping[str, str]) -> Any:
    """A `response_template` holds tokens both as text and in regular expressions."""
    if isinstance(value, dict):
        return {key: _in_setting(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_setting(each, names) for each in value]
    if not isinstance(value, str):
        return value
    forms = {re.escape(old): re.escape(new) for old, new in names.items()} | dict(names)
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(pattern, lambda match: forms[match[0]], value)


def _check_names(spec: dict[str, Any], names: Mapping[str, str]) -> None:
    vocabulary, model = vocabulary_of(spec), spec["model"]
    added = [token["content"] for token in spec["added_tokens"]]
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
    in_use = {
        token
        for left, right in model.get("merges", ())
        for token in (left, right, merged(model, left, right))
    }
    if ordinary := names.keys() - added:  # such as BERT's [unused0], which no text gives
        spare = {*unreachable_ids(spec), *split_apart_ids(spec)}
        in_use |= {token for token in ordinary if vocabulary[token] not in spare}
    if used := [old for old in names if old in in_use]:
        raise UserError(
            f"specials.rename names {used[0]}, which ordinary text needs. "
            "Rename a spare token, or add a new one with specials.extra."
        )
