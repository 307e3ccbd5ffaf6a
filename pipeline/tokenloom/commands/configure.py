"""From a user's file and keys to a typed config, with the base and the counts that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tokenloom.config.files import read_config
from tokenloom.config.layers import Layer, recipe_layer, resolve, stack, to_layer
from tokenloom.config.schema import GIVEN_IN_PYTHON, CorpusConfig, TrainConfig
from tokenloom.errors import UserError
from tokenloom.loading import Pretrained, load_pretrained
from tokenloom.runtime.manifest import read_manifest


@dataclass(frozen=True)
class Setup:
    config: TrainConfig
    base: Pretrained | None
    data: object | None


def configure(
    command: str,
    file: str | PathLike[str] | None,
    values: Mapping[str, Any],
    *,
    data: object | None = None,
    loaded_base: object | None = None,
) -> Setup:
    given = to_layer(values)
    if data is not None:
        if {"path", "sources"} & set(given.get("corpus", {})) or "counts" in given:
            raise UserError("data stands in place of corpus.path and counts. Keep one of them.")
        given["corpus"] = given.get("corpus", {}) | {"path": GIVEN_IN_PYTHON, "sources": {}}
    if loaded_base is not None:
        given["base"] = GIVEN_IN_PYTHON
    own = [to_layer(read_config(Path(file))), given] if file else [given]
    config = resolve(command, stack(own))  # a mistake in these shows before a base is loaded
    _require_objects(config, data, loaded_base)

    base, lower = None, []
    if config.counts:
        counted, holdout = _counted_with(config)
        lower.append(counted)
    if config.base:
        from tokenloom.protocol.inherit import base_layer

        base = load_pretrained(config.base if loaded_base is None else loaded_base)
        lower.append(to_layer(base_layer(base)))
    elif config.recipe not in (None, "none"):
        lower.append(recipe_layer(config.recipe))
    if lower:
        merged = stack([*lower, *own])
        if config.counts:
            merged["corpus"] = {"holdout": holdout} | merged.get("corpus", {})
        config = resolve(command, merged)
    return Setup(config, base, data)


def _require_objects(config: TrainConfig, data: object | None, base: object | None) -> None:
    for key, value, given, argument in (
        ("corpus.path", config.corpus.path, data, "data"),
        ("base", config.base, base, "base"),
    ):
        if value == GIVEN_IN_PYTHON and given is None:
            raise UserError(
                f"This config is from a run whose {argument} was a Python object. "
                f"Pass that again, or set {key}."
            )
    if config.counts and config.corpus != replace(CorpusConfig(), holdout=config.corpus.holdout):
        raise UserError(
            "With counts the corpus has been read already, so of its keys only corpus.holdout "
            "applies. Give the others to tokenloom count."
        )


def _counted_with(config: TrainConfig) -> tuple[Layer, float]:
    """Training goes on with the choices that the counts were made with, unless told otherwise."""
    manifest = read_manifest(Path(config.counts[0]).expanduser(), "counts")
    counted = manifest["config"]
    sections = ["normalizer", "pre_tokenizer"]
    # A base may be gone by now, and a recipe has specials of its own.
    if not (config.recipe or config.base or counted["base"]):
        sections += ["specials", "chat"]
    return to_layer({section: counted[section] for section in sections}), manifest["sampling"][
        "holdout"
    ]
