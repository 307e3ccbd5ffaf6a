"""Read `key=value` arguments: Hydra's syntax, with each value quoted by its type in the schema.

Hydra alone rejects `<|x|>` and `数据.txt`, and reads the path `2024_01` as a number.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from tokenloom.config.convert import Bare
from tokenloom.config.files import MAX_DEPTH
from tokenloom.config.keys import is_mapping, item_type, leaves, locate, members
from tokenloom.config.schema import Regex, TrainConfig, Verbatim
from tokenloom.errors import UserError

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SWEEP_FUNCTION = re.compile(r"(range|choice|sort)\(.*\)")
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


@dataclass(frozen=True)
class SweepRun:
    """One run of a sweep, or the only run."""

    label: str
    values: dict[str, Any]


def _not_a_pair(argument: str, arguments: Sequence[str], root: type) -> UserError:
    """Offer the command's first key that is still to be given."""
    given = {each.lstrip("+").partition("=")[0] for each in arguments if "=" in each}
    keys = ["corpus.path"] if issubclass(root, TrainConfig) else [key for key, _ in leaves(root)]
    unset = [key for key in keys if key not in given]
    remedy = f"Did you mean {unset[0]}={argument}?" if unset else "Quote a value that has spaces."
    return UserError(f"{argument} is not key=value. {remedy}")


def parse_overrides(arguments: Sequence[str], *, sweep: bool, root: type) -> list[SweepRun]:
    options: dict[str, list[tuple[str, Any]]] = {}
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if key.startswith("~"):
            key, equals, text = key[1:], "=", "null"
        if not equals:
            raise _not_a_pair(argument, arguments, root)
        path, hint = locate(root, key)
        if (hint is Any or item_type(hint) is Any) and _depth(text) > MAX_DEPTH:
            raise UserError(f"{key} is nested too deeply. Check its brackets.")
        texts = _alternatives(text) if sweep else [text]
        options[key] = [(each, _value(root, each, hint, path)) for each in texts]
    swept = sorted(key for key, values in options.items() if len(values) > 1)
    jobs = [
        dict(zip(options, picks, strict=True)) for picks in itertools.product(*options.values())
    ]
    return [
        SweepRun(
            label=",".join(f"{key}={job[key][0]}" for key in swept),
            values={key: value for key, (_, value) in job.items()},
        )
        for job in jobs
    ]


def _depth(text: str) -> int:
    steps = ((char in "[{") - (char in "]}") for char in _QUOTED.sub("", text))
    return max(itertools.accumulate(steps), default=0)


def _alternatives(text: str) -> list[str]:
    if _SWEEP_FUNCTION.fullmatch(text):
        return list(_hydra_parse(text).sweep_string_iterator())
    return list(dict.fromkeys(_items(text) or [text]))


def _value(root: type, text: str, hint: Any, path: tuple[str, ...]) -> Any:
    if _QUOTED.fullmatch(text):
        return _hydra_parse(text).value()
    item = Any if hint is Any else item_type(hint)
    inner = _items(text[1:-1])
    if inner is not None and text[:1] + text[-1:] == "[]" and item:
        if Regex not in members(hint) or all(_QUOTED.fullmatch(each) for each in inner):
            return [_value(root, each, item, path) for each in inner]
    elif inner is not None and text[:1] + text[-1:] == "{}" and (hint is Any or is_mapping(hint)):
        return dict(_entry(root, each, hint, path) for each in inner)
    elif get_origin(hint) is tuple and text and _items(text) != [text.strip()]:
        key = ".".join(path)
        raise UserError(f"{key} takes a list. Write it as \"{key}=['one','two']\".")
    return text if Verbatim in members(hint) else Bare(text)


def _entry(root: type, text: str, hint: Any, path: tuple[str, ...]) -> tuple[str, Any]:
    name, colon, rest = (part.strip() for part in text.partition(":"))
    if not colon:
        raise UserError(f"{'.'.join(path)} takes a mapping. Write it as {{name:value,name:value}}.")
    name = name.strip("'\"")
    child_path, child = (path, Any) if hint is Any else locate(root, name, path)
    return name, _value(root, rest, child, child_path)


def _items(text: str) -> list[str] | None:
    """Cut at the commas outside brackets and quotes. None if the brackets don't pair up."""
    items, expected, start, at = [], [], 0, 0
    while at < len(text):
        character = text[at]
        opens_value = text[:at].rstrip()[-1:] in "[{,: "
        if opens_value and (quoted := _QUOTED.match(text, at)):
            at = quoted.end() - 1
        elif character == "\\":
            at += 1
        elif character in _CLOSERS:
            expected.append(_CLOSERS[character])
        elif expected and character == expected[-1]:
            expected.pop()
        elif character == "]" and not expected:
            return None
        elif character == "," and not expected:
            items.append(text[start:at].strip())
            start = at + 1
        at += 1
    last = text[start:].strip()
    return None if expected else [*items, last] if last else items


def _hydra_parse(text: str) -> Override:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException as error:
        raise UserError(f"Hydra can't read {text}: {str(error).splitlines()[0]}") from error
