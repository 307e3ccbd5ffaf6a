"""One file for a whole job: which of its keys each command takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, make_dataclass
from pathlib import Path
from typing import Any

from tokenloom.config.convert import is_null
from tokenloom.config.files import read_config
from tokenloom.config.layers import Layer, to_layer
from tokenloom.errors import UserError, listed, suggest

Schemas = Mapping[str, type]
"""The keys of each command, by its name."""

# Of `model`, the other commands have only the limits on what is learned.
_SHARED = {"corpus", "counts", "mix", "model", "ban", "runtimes", "threads", "memory", "cluster"}
_NOT_FOR_COUNT = {"counts", "out", "overwrite"}


@dataclass(frozen=True)
class Taken:
    """What a command takes from a file, and the keys that it leaves there unexpectedly."""

    path: Path
    layers: list[Layer]
    """The lowest first."""
    for_train: Collection[str] = ()
    """The command has these too, but here they are taken to be meant for `train`."""
    for_others: Collection[str] = ()


def read_for(command: str, path: Path, schemas: Schemas) -> Taken:
    """A file that has only this command's keys is taken whole. Any other describes a job."""
    values, root = read_config(path), schemas[command]
    sections = _take_sections(values, schemas, path)
    top = to_layer(values, _union([root, *schemas.values()]))
    known = _within(top, root)
    if sections is None and known == top:
        return Taken(path, [top])

    trains = {each.name for each in fields(schemas["train"])}
    for_others = top.keys() - known.keys() - trains if sections is None else set()
    sections = sections or {}
    owned, for_train = [sections.get(command, {})], set()
    if command == "count":  # it must count what train will want
        known = _without(known, _NOT_FOR_COUNT)
        owned.insert(0, _without(sections.get("train", {}), _NOT_FOR_COUNT))
    elif command != "train":
        for_train = {name for name in known.keys() & trains - _SHARED if not is_null(known[name])}
        known = _without(known, trains - _SHARED)
    if any(own.get("corpus") == {} for own in owned):
        known = _without(known, {"corpus", "counts", "mix"})
    limits = _within(known, schemas["extend"]).get("model", {})
    return Taken(path, [known, *(_keeping(limits, own) for own in owned)], for_train, for_others)


def left_out(command: str, files: Sequence[Taken], layers: Sequence[Layer]) -> Iterator[str]:
    """Warn of the keys that were left in the files, and that nothing else has set."""
    for file in files:
        for keys, owner in ((file.for_train, "train"), (file.for_others, "another command")):
            if unset := [key for key in sorted(keys) if not any(key in each for each in layers)]:
                yield (
                    f"{command} leaves {listed(unset)} of {file.path} to {owner}. "
                    "Put each command's own keys under commands.NAME."
                )


def _take_sections(values: dict[str, Any], schemas: Schemas, path: Path) -> dict[str, Layer] | None:
    """Move `commands` out of the values, and check the keys of every command in it."""
    written = [key for key in values if key.partition(".")[0] == "commands"]
    if not written:
        return None
    merged: dict[str, dict[str, Any]] = {}
    for key in written:
        for name, own in _entries(key.partition(".")[2], values.pop(key)):
            if name not in schemas:
                raise UserError(
                    f"{path} has commands.{name}, which is no command. {suggest(name, schemas)}"
                )
            merged.setdefault(name, {}).update(own)
    sections = {}
    for name, own in merged.items():
        try:
            sections[name] = to_layer(own, schemas[name])
        except UserError as error:
            raise UserError(f"In commands.{name} of {path}: {error}") from error
        if "corpus" in own and is_null(own["corpus"]):
            sections[name]["corpus"] = {}
    return sections


def _entries(dotted: str, value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each command with keys of its own, however much of their path was written with dots."""
    name, _, rest = dotted.partition(".")
    if rest:
        yield name, {rest: value}
    elif not isinstance(value, dict) and not is_null(value):
        raise UserError(f"commands.{name}".rstrip(".") + " must hold keys with their values.")
    elif name:
        yield name, value if isinstance(value, dict) else {}
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _entries(key or "''", each)


def _union(schemas: Sequence[Any]) -> Any:
    """A schema with the keys of all. Where two differ, the first decides."""
    if not is_dataclass(schemas[0]) or len(sections := {*filter(is_dataclass, schemas)}) == 1:
        return schemas[0]
    types: dict[str, list[Any]] = {}
    for section in (schema for schema in schemas if schema in sections):
        for each in fields(section):
            types.setdefault(each.name, []).append(each.type)
    members = [(name, _union(each)) for name, each in types.items()]
    return make_dataclass("Keys", members, init=False, repr=False, eq=False)


def _within(layer: Layer, schema: Any) -> Layer:
    """The part of a layer that a schema has keys for."""
    kept = {}
    for each in (each for each in fields(schema) if each.name in layer):
        value = layer[each.name]
        if not (is_dataclass(each.type) and isinstance(value, dict) and value):
            kept[each.name] = value
        elif inner := _within(value, each.type):
            kept[each.name] = inner
    return kept


def _without(layer: Layer, names: set[str]) -> Layer:
    return {name: value for name, value in layer.items() if name not in names}


def _keeping(limits: Layer, own: Layer) -> Layer:
    """To choose a method discards the `model` keys below, but the limits of its own file hold."""
    return own | {"model": limits | own["model"]} if "name" in own.get("model", {}) else own
