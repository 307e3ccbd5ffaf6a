"""Stack the layers of a config: defaults < recipe, base or counts < file < command line.

A layer is a nested dict of plain values. One layer's choice can make a lower layer's keys
meaningless, and those are discarded rather than merged.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from tokenloom.config.convert import convert, is_null
from tokenloom.config.files import read_config
from tokenloom.config.groups import GROUPS, choice_file, compose_defaults
from tokenloom.config.keys import is_mapping, locate
from tokenloom.config.schema import CorpusConfig, MixConfig, SourceConfig
from tokenloom.errors import UserError

Layer = dict[str, Any]

# The key that makes a group's choice the user's own.
_OWN = {"normalizer": "steps", "pre_tokenizer": "pattern", "chat": "template"}


def to_layer(values: Mapping[Any, Any], root: type, at: tuple[str, ...] = ()) -> Layer:
    """Check the keys, and spell out dotted keys and short forms such as `model: unigram`."""
    layer: Layer = {}
    for key, value in values.items():
        path, child = locate(root, str(key), at)
        if is_mapping(child):
            value = to_layer(_long_form(value, child, path), root, path)
            if not value and len(path) == 1:  # a section whose keys are all commented out
                continue
        for name in reversed(path[len(at) :]):
            value = {name: value}
        layer = _merge(layer, value)
    return layer


def _long_form(value: Any, hint: Any, path: tuple[str, ...]) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if path[0] in GROUPS:
        return {"name": "none" if is_null(value) else value}
    if is_null(value):
        return dict.fromkeys(vars(MixConfig())) | {"alpha": 1} if path == ("mix",) else {}
    if hint in (CorpusConfig, SourceConfig):
        return {"path": value}
    key = ".".join(path)
    raise UserError(f"{key} holds other keys, so set them as {key}.NAME=VALUE; --help lists them.")


def _merge(lower: Layer, higher: Layer) -> Layer:
    """A deep merge in which an empty mapping, which is what null becomes, clears the lower one."""
    merged = dict(lower)
    for name, value in higher.items():
        both = isinstance(value, dict) and value and isinstance(lower.get(name), dict)
        merged[name] = _merge(lower[name], value) if both else value
    return merged


def stack(layers: Sequence[Layer]) -> Layer:
    """Merge layers, the lowest first."""
    merged: Layer = {}
    for layer in layers:
        _refuse_rivals(layer)
        merged = _merge(_survivors(merged, layer), layer)
    return merged


def _sets(layer: Layer, *path: str) -> bool:
    value: Any = layer
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return not is_null(value) and value not in ([], (), {})


def _names_corpus(layer: Layer) -> bool:
    return _sets(layer, "corpus", "path") or _sets(layer, "corpus", "sources")


def _refuse_rivals(layer: Layer) -> None:
    if _sets(layer, "recipe") and _sets(layer, "base"):
        raise UserError("recipe and base each choose the whole design. Keep one of them.")
    if _sets(layer, "counts") and _names_corpus(layer):
        raise UserError("counts stands in place of a corpus. Keep one of counts and corpus.path.")


def _survivors(lower: Layer, higher: Layer) -> Layer:
    """What is left of `lower` once the choices of `higher` are made."""
    discarded = {group for group in GROUPS if "name" in higher.get(group, {})}
    for chosen, rival in (
        (_sets(higher, "recipe"), "base"),
        (_sets(higher, "base"), "recipe"),
        (_sets(higher, "counts"), "corpus"),
        (_names_corpus(higher), "counts"),
        ("memory" in higher, "thinning"),
        (
            _sets(higher, "recipe") or _moves_pinned(lower, higher, "base", "base_revision"),
            "base_revision",
        ),
    ):
        if chosen:
            discarded.add(rival)
    kept = {name: value for name, value in lower.items() if name not in discarded}
    for key, rival in (("weights", "alpha"), ("alpha", "weights")):
        if _sets(higher, "mix", key):
            kept["mix"] = {k: v for k, v in kept.get("mix", {}).items() if k != rival}
    if "corpus" in kept:
        kept["corpus"] = _without_stale_commits(kept["corpus"], higher.get("corpus", {}))
    sources = kept.get("corpus", {}).get("sources", {}).values()
    # Sources that all have their own path would leave the new one unread.
    if _sets(higher, "corpus", "path") and sources and all(_sets(s, "path") for s in sources):
        kept["corpus"] = {**kept["corpus"], "sources": {}}
    return kept


def _moves_pinned(lower: Layer, higher: Layer, place: str, revision: str) -> bool:
    """Whether `higher` names another repository than the one whose commit `lower` has."""
    moves = place in higher and place in lower and higher[place] != lower[place]
    return moves and bool(re.fullmatch("[0-9a-f]{40}", str(lower.get(revision))))


def _without_stale_commits(lower: Layer, higher: Layer) -> Layer:
    kept = dict(lower)
    if _moves_pinned(lower, higher, "path", "revision"):
        del kept["revision"]
    if sources := lower.get("sources"):
        theirs = higher.get("sources", {})
        kept["sources"] = {
            n: _without_stale_commits(s, theirs.get(n, {})) for n, s in sources.items()
        }
    return kept


def with_counts_apart(of_files: Sequence[Layer], given: Layer) -> list[Layer]:
    """The layers to stack. Counts that a higher layer does away with cost the corpus no key."""
    layers = [*(part for layer in of_files for part in _counts_apart(layer)), given]
    if _sets(stack(layers), "counts"):
        return layers
    return [{key: value for key, value in layer.items() if key != "counts"} for layer in layers]


def _counts_apart(layer: Layer) -> list[Layer]:
    """A file's layer as two if it has both counts and a corpus, which then only describes them."""
    corpus = layer.get("corpus", {})
    if not _sets(layer, "counts") or not corpus:
        return [layer]
    holdout = {"holdout": corpus["holdout"]} if "holdout" in corpus else {}
    rest = {name: value for name, value in layer.items() if name != "corpus"}
    return [{"corpus": corpus}, rest | ({"corpus": holdout} if holdout else {})]


def resolve_corpus(corpus: Layer) -> CorpusConfig:
    """The typed keys of a layer's `corpus`, or of a stored one."""
    return convert(_with_inherited_keys(corpus), CorpusConfig, "corpus")


def recipe_layer(name: str, root: type) -> Layer:
    return to_layer(read_config(choice_file("recipe", name)), root)


def resolve(command: str, root: type, layer: Layer) -> Any:
    """Put the defaults under a stacked layer, and give every value its type."""
    chosen = {group: layer[group]["name"] for group in GROUPS if "name" in layer.get(group, {})}
    defaults = compose_defaults(command, chosen)
    values = _merge(defaults, layer)
    if "corpus" in values:
        values["corpus"] = _with_inherited_keys(values["corpus"])
    stock, config = convert(defaults, root), convert(values, root)
    for group in _OWN.keys() & defaults.keys():
        section, own = getattr(config, group), _OWN[group]
        changed = getattr(section, own) != getattr(getattr(stock, group), own)
        # metaspace also says how spaces are spelt, which holds for any pattern.
        if changed and section.name != "metaspace":
            values[group] = {**values[group], "name": "custom"}
    return convert(values, root)


def _with_inherited_keys(corpus: Layer) -> Layer:
    heritable = {field.name for field in fields(SourceConfig)} - {"max_bytes"}
    inherited = {name: value for name, value in corpus.items() if name in heritable}
    sources = {}
    for name, source in corpus.get("sources", {}).items():
        regrouped = _sets(source, "group") or _sets(source, "group_by")
        ungrouped = {"group": None, "group_by": None} if regrouped else {}
        if source:  # null removes a source
            sources[name] = inherited | ungrouped | source
    return {**corpus, "sources": sources}
