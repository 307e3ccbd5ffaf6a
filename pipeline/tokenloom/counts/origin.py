"""The corpus keys that counts were made with, and how a config's own differ from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from tokenloom.config.files import stored_corpus
from tokenloom.config.layers import resolve_corpus
from tokenloom.config.schema import ByteSize, CorpusConfig, SourceConfig
from tokenloom.corpus.sources import SINGLE_GROUP, as_tuple
from tokenloom.errors import UserError, listed, redact
from tokenloom.runtime.manifest import Json

_KEYS = [key.name for key in fields(SourceConfig)]
_LISTS = ("path", "column", "name", "data_files", "where")
"""Their order doesn't matter, and one value is a list of one."""


def counted_corpus(manifests: Sequence[Json], *, pinned: bool = True) -> CorpusConfig:
    """One corpus that has all the text of these counts: with its commits, or as it was typed."""
    stored = [(pinned and each.get("corpus")) or each["config"]["corpus"] for each in manifests]
    corpora = list(map(resolve_corpus, stored))
    first = corpora[0]
    if all(corpus == first for corpus in corpora):
        return first
    if all(c.path and not c.sources and replace(c, path=first.path) == first for c in corpora):
        return replace(first, path=tuple(path for c in corpora for path in as_tuple(c.path)))
    sources: dict[str, SourceConfig] = {}
    for number, corpus in enumerate(corpora, 1):
        for name, source in _standing_alone(corpus).items():
            sources[name if name and name not in sources else f"{name or 'counts'}_{number}"] = (
                source
            )
    holdout = min(corpus.holdout for corpus in corpora)
    return CorpusConfig(sources=sources, holdout=holdout, max_repeats=first.max_repeats)


def recorded_origin(manifests: Sequence[Json]) -> Json:
    """What the manifest of these counts' sum says of its corpus."""
    typed, pinned = (stored_corpus(counted_corpus(manifests, pinned=p)) for p in (False, True))
    return {"config": manifests[0]["config"] | {"corpus": typed}, "corpus": pinned}


def hold_against(
    wanted: CorpusConfig, stated: Collection[str], counts: Mapping[str, Json]
) -> list[str]:
    """Refuse counts that lack a pattern of `wanted`, and warn of every other difference.

    `stated` are the keys that the config has. If it names no text, only those are compared.
    """
    for folder, manifest in counts.items():
        for name, source in _sources_of(counted_corpus([manifest], pinned=False)).items():
            key, patterns = _patterns_for(name, source, wanted)
            if lacking := [pattern for pattern in patterns if pattern not in source.drop]:
                raise UserError(
                    f"{key} has {lacking[0]!r}, but {folder} was counted without it, so what it "
                    "matches could become a token.\nRun tokenloom count again with this config."
                )
    manifests = list(counts.values())
    typed, pinned = (
        dict.fromkeys(_differences(wanted, counted_corpus(manifests, pinned=p)))
        for p in (False, True)
    )
    names_text = wanted.path or wanted.sources
    keys = [key for key in typed if key in pinned and (names_text or key.split(".")[1] in stated)]
    if not keys:
        return []
    return [
        f"The config differs from what was counted in {', '.join(keys)}. The counts "
        f"({listed(list(counts), 3)}) are used as they are; to apply the config, count again."
    ]


def _sources_of(corpus: CorpusConfig) -> Mapping[str, SourceConfig]:
    return corpus.sources or {"": corpus}


def _standing_alone(corpus: CorpusConfig) -> dict[str, SourceConfig]:
    """Its sources, each with the group and the budget that it had there."""
    sources = _sources_of(corpus)
    sharing = max(sum(source.max_bytes is None for source in sources.values()), 1)
    share = corpus.max_bytes and ByteSize(max(corpus.max_bytes // sharing, 1))
    alone = {}
    for name, source in sources.items():
        values = {key: getattr(source, key) for key in _KEYS}
        if not (source.group or source.group_by or isinstance(source.name, tuple)):
            values["group"] = name or SINGLE_GROUP
        alone[name] = replace(SourceConfig(**values), max_bytes=source.max_bytes or share)
    return alone


def _patterns_for(
    name: str, counted: SourceConfig, wanted: CorpusConfig
) -> tuple[str, tuple[str, ...]]:
    """The patterns that the config has for a counted source, and their key."""
    paths = _value(counted, "path")
    alike = (n for n, source in wanted.sources.items() if _value(source, "path") & paths)
    own = name if name in wanted.sources else next(alike, None)
    if own is None or wanted.sources[own].drop == wanted.drop:
        return "corpus.drop", wanted.drop
    return f"corpus.sources.{own}.drop", wanted.sources[own].drop


def _differences(wanted: CorpusConfig, counted: CorpusConfig) -> Iterator[str]:
    shared = [key for key in _KEYS if _value(wanted, key) != _value(counted, key)]
    yield from (f"corpus.{key}" for key in shared)
    if wanted.max_repeats != counted.max_repeats:
        yield "corpus.max_repeats"
    for name in {**wanted.sources, **counted.sources}:
        ours, theirs = wanted.sources.get(name), counted.sources.get(name)
        if not (ours and theirs):
            yield f"corpus.sources.{name}"
            continue
        for key in _KEYS:
            inherited = key in shared and getattr(ours, key) == getattr(wanted, key)
            if _value(ours, key) != _value(theirs, key) and not inherited:
                yield f"corpus.sources.{name}.{key}"


def _value(source: SourceConfig, key: str) -> frozenset[object]:
    """A key's value in the form in which it is compared."""
    value = getattr(source, key)
    if key == "path":  # which may be gone by now
        paths = as_tuple(value)
        return frozenset(redact(p) if "://" in p else Path(p).expanduser().resolve() for p in paths)
    return frozenset(map(redact, as_tuple(value)) if key in _LISTS else [value])
