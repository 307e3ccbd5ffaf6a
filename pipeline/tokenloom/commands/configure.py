"""From a user's file and keys to a typed config, with the base and the counts that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tokenloom.commands.table import COMMANDS, TABLES
from tokenloom.config.idle import discarded_limits, idle_keys, replaced_drop
from tokenloom.config.job import left_out, read_for
from tokenloom.config.keys import check_choices, meaning_of
from tokenloom.config.layers import (
    Layer,
    recipe_layer,
    resolve,
    resolve_corpus,
    stack,
    to_layer,
    with_counts_apart,
)
from tokenloom.config.schema import GIVEN_IN_PYTHON, CorpusConfig, ModelConfig, TrainConfig
from tokenloom.counts.origin import hold_against
from tokenloom.errors import UserError
from tokenloom.protocol.chat_families import FAMILIES
from tokenloom.runtime.manifest import read_manifest
from tokenloom.tokenizer.loading import LoadedTokenizer, load_pretrained
from tokenloom.tokenizer.revisions import at_revision, is_on_hub, loaded_commit
from tokenloom.trainers.methods import model_keys_of

_TOKENIZER_KEYS = ("base", "tokenizer", "against", "tokenizers", "baseline")
_LOADED = " (loaded)"


@dataclass(frozen=True)
class Setup:
    """A command's typed config, and what came with it."""

    config: Any
    """An instance of the command's own schema."""
    base: LoadedTokenizer | None
    data: object | None
    """The corpus, if it was given as a Python object."""
    loaded: Mapping[str, object]
    """The tokenizers that were given as Python objects, by the names that `config` has for them."""
    stated: frozenset[str] = frozenset()
    """The keys that the user wrote, even with their default values."""
    warnings: tuple[str, ...] = ()
    """To show before the run starts."""


def configure(
    command: str,
    files: str | PathLike[str] | Sequence[str | PathLike[str]] | None,
    values: Mapping[str, object],
    *,
    data: object | None = None,
) -> Setup:
    """Stack the defaults, the recipe, base or counts, each of `files`, and then `values`."""
    root = COMMANDS[command].keys
    given = to_layer(values, root)
    if data is not None:
        if {"path", "sources"} & set(given.get("corpus", {})) or "counts" in given:
            raise UserError("data stands in place of corpus.path and counts. Keep one of them.")
        given["corpus"] = given.get("corpus", {}) | {"path": GIVEN_IN_PYTHON, "sources": {}}
    loaded = _name_objects(given)
    paths = [files] if isinstance(files, str | PathLike) else files or []
    schemas = {name: each.keys for name, each in COMMANDS.items()}
    read = [read_for(command, Path(path), schemas) for path in paths if path]
    own = with_counts_apart([layer for file in read for layer in file.layers], given)
    warnings = list(left_out(command, read, own))
    config = resolve(command, root, stack(own))  # a mistake in these shows before a base is loaded
    check_choices(config, TABLES)
    _require_keys(command, config, data, loaded, warnings)

    counts = getattr(config, "counts", ())
    warnings += _held_against_counts(config, own) if counts else []
    base, pinned = _load_base(config, loaded)
    lower = _lower_layers(config, base) if isinstance(config, TrainConfig) else []
    merged = stack([*lower, *own])
    if counts:
        holdout = _counts_manifest(config)["sampling"]["holdout"]
        merged["corpus"] = {"holdout": holdout} | merged.get("corpus", {})
    config = resolve(command, root, merged) if lower or counts else config
    family = FAMILIES.get(config.chat.name) if hasattr(config, "chat") else None
    switches = family.variants if family else ()
    warnings += [
        *idle_keys(command, config, switches, base_on_hub=bool(pinned)),
        *replaced_drop(own),
        *discarded_limits([*lower, *own], config, schemas["extend"]),
    ]
    if command == "train" and config.runtimes and not counts:
        _check_runtimes(config, base)
    return Setup(replace(config, **pinned), base, data, loaded, _stated(own), tuple(warnings))


def _check_runtimes(config: TrainConfig, base: LoadedTokenizer | None) -> None:
    """Here, since to import what reads a corpus takes longer than the check."""
    from tokenloom.export.designs import check_design
    from tokenloom.folder.design import plan_design

    check_design(plan_design(config, base, None))


def _load_base(
    config: Any, loaded: Mapping[str, object]
) -> tuple[LoadedTokenizer | None, dict[str, str | None]]:
    """The base, and for one on the Hub the keys that hold it to its commit."""
    if not (name := getattr(config, "base", None)):
        return None, {}
    if name in loaded or not is_on_hub(name):
        return load_pretrained(loaded.get(name, name)), {}
    if not config.base_revision:
        return load_pretrained(name), {"base_revision": loaded_commit(name)}
    name, commit = at_revision(
        name, config.base_revision, weights=getattr(config, "weights", False)
    )
    return load_pretrained(name), {"base": name, "base_revision": commit}


def _held_against_counts(config: Any, own: list[Layer]) -> list[str]:
    """Compare the counts with the corpus of the layers, which they stand in place of."""
    corpus = stack([{"corpus": layer["corpus"]} for layer in own if "corpus" in layer]).get(
        "corpus"
    )
    if not corpus:
        return []
    manifests = {name: read_manifest(Path(name).expanduser(), "counts") for name in config.counts}
    wanted = resolve_corpus(corpus)
    warnings = hold_against(wanted, corpus.keys(), manifests)
    counted = min(manifest["sampling"]["holdout"] for manifest in manifests.values())
    applies = "holdout" in stack(own).get("corpus", {})
    if "holdout" in corpus and (wanted.holdout > counted if applies else wanted.holdout != counted):
        warnings.append(f"corpus.holdout is {wanted.holdout}, but the counts hold out {counted}.")
    return warnings


def _stated(own: list[Layer]) -> frozenset[str]:
    """The `model` keys that the user chose. A stored config has them all, and so chooses none."""
    every = {key.name for key in fields(ModelConfig)}
    models = [layer.get("model", {}) for layer in own]
    chosen = [{"model": {"name": m["name"]} if every <= m.keys() else m} for m in models if m]
    return frozenset(f"model.{name}" for name in stack(chosen).get("model", {}))


def _name_objects(given: Layer) -> dict[str, object]:
    """Put a name in the place of each loaded tokenizer."""
    loaded: dict[str, object] = {}

    def named(source: object, key: str) -> object:
        if source is None or isinstance(source, str | PathLike):
            return source
        if key == "tokenizers" and isinstance(source, list | tuple):
            return [named(each, key) for each in source]
        if key == "baseline" and (same := [n for n, each in loaded.items() if each is source]):
            return same[0]
        name = GIVEN_IN_PYTHON
        if key != "base":
            name = f"{getattr(source, 'name_or_path', '') or 'tokenizer'}{_LOADED}"
            name += f" {len(loaded) + 1}" if name in loaded else ""
        loaded[name] = source
        return name

    for key in _TOKENIZER_KEYS:
        if key in given:
            given[key] = named(given[key], key)
    return loaded


def _require_keys(
    command: str, config: Any, data: object, loaded: Mapping[str, object], hints: Sequence[str]
) -> None:
    for key in fields(config):
        if key.metadata["required"] and not getattr(config, key.name):
            needed = f"{command} needs {key.name} ({meaning_of(key, TABLES)})."
            raise UserError("\n".join([needed, *hints[:1]]))
    if (mix := getattr(config, "mix", None)) and mix.free_share < 0:
        raise UserError(
            f"The shares of mix.fixed add up to {1 - mix.free_share:g}, which is more than the "
            "whole. Keep them within 1: a quarter is 0.25."
        )
    corpus = getattr(config, "corpus", CorpusConfig())
    for name, value, given, argument in (
        ("corpus.path", corpus.path, data, "data"),
        ("base", getattr(config, "base", None), loaded.get(GIVEN_IN_PYTHON), "base"),
    ):
        if value == GIVEN_IN_PYTHON and given is None:
            raise UserError(
                f"This config is from a run whose {argument} was a Python object. "
                f"Pass that again, or set {name}."
            )
    if (name := getattr(config, "tokenizer", "")).endswith(_LOADED) and name not in loaded:
        raise UserError(
            "This config is from a run whose tokenizer was a Python object. "
            "Pass that again, or set tokenizer."
        )
    if getattr(config, "counts", ()) and corpus != replace(CorpusConfig(), holdout=corpus.holdout):
        unset = CorpusConfig(holdout=corpus.holdout)
        keys = [f"corpus.{key}" for key, value in vars(corpus).items() if value != vars(unset)[key]]
        raise UserError(
            "With counts the corpus has been read already, so of its keys only corpus.holdout "
            f"applies. Give {' and '.join(keys)} to tokenloom count."
        )


def _lower_layers(config: TrainConfig, base: LoadedTokenizer | None) -> list[Layer]:
    lower = [_counted_with(config)] if config.counts else []
    if base:
        lower.append(to_layer(_design_of(base), type(config)))
    elif config.recipe not in (None, "none"):
        lower.append(recipe_layer(config.recipe, type(config)))
    if config.counts and (kept := _counts_manifest(config)["config"].get("running_text")):
        lower.append({"running_text": kept})  # asked for by the user, so above a recipe's
    return lower


def _design_of(base: LoadedTokenizer) -> dict[str, object]:
    """The keys that describe a base tokenizer."""
    from tokenloom.protocol.specials import base_specials

    return {
        "normalizer": "base",
        "pre_tokenizer": "base",
        "model": model_keys_of(base.spec),
        "vocab_size": base.size,
        "specials": asdict(base_specials(base)),
        "chat": "base" if "default" in base.templates else "none",
        "model_max_length": base.max_length,
    }


def _counts_manifest(config: Any) -> dict[str, Any]:
    return read_manifest(Path(config.counts[0]).expanduser(), "counts")


def _counted_with(config: TrainConfig) -> Layer:
    """Training goes on with the choices that the counts were made with, unless told otherwise."""
    counted = _counts_manifest(config)["config"]
    sections = ["normalizer", "pre_tokenizer"]
    # A base may be gone by now, and a recipe has specials of its own.
    if not (config.recipe or config.base or counted["base"]):
        sections += ["specials", "chat"]
    return to_layer({section: counted[section] for section in sections}, type(config))
