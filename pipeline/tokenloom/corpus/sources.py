"""From the `corpus` keys to a flat list of sources, each with its group and its budget."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from tokenloom.config.schema import ByteSize, CorpusConfig, SourceConfig
from tokenloom.errors import UserError, suggest

SINGLE_GROUP = "all"
_DEFAULTS = SourceConfig()


@dataclass(frozen=True)
class CorpusSource:
    """One entry of `corpus.sources`, or the whole corpus if it has none."""

    name: str
    group: str
    config: SourceConfig
    """Its `name` is one name at most, and its `max_bytes` is this source's share."""
    inherited: frozenset[str]
    """The keys whose values come from `corpus`."""
    passed_over: set[str] = field(default_factory=set, compare=False)
    """The keys that planning has found not to apply to it."""
    lookups: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)
    """What the Hub has answered. The sources of one plan share it, and so read one commit."""

    def key(self, key: str) -> str:
        """The key as the user typed it."""
        own = self.name and key not in self.inherited
        return f"corpus.sources.{self.name}.{key}" if own else f"corpus.{key}"

    def sets(self, key: str) -> bool:
        """Whether the user gave this source a value of its own for the key."""
        return key not in self.inherited and getattr(self.config, key) != getattr(_DEFAULTS, key)

    def refuse(self, keys: Sequence[str], subject: str) -> None:
        """Refuse any of these keys, which don't apply to `subject`, unless it is inherited."""
        self.passed_over.update(keys)
        for key in filter(self.sets, keys):
            raise UserError(f"{self.key(key)} doesn't apply to {subject}. Leave it out.")

    def idle(self, keys: Sequence[str], subject: str) -> list[str]:
        """A warning for each of these keys that is set, though it does nothing for `subject`."""
        self.passed_over.update(keys)
        return [f"{self.key(key)} does nothing for {subject}." for key in filter(self.sets, keys)]


def as_tuple(value: str | Iterable[str] | None) -> tuple[str, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str) else tuple(value)


def flatten_sources(corpus: CorpusConfig) -> list[CorpusSource]:
    keys = [key.name for key in fields(SourceConfig)]
    if not corpus.sources:
        config = SourceConfig(**{key: getattr(corpus, key) for key in keys})
        return list(_by_name(CorpusSource("", SINGLE_GROUP, config, frozenset())))

    sources: list[CorpusSource] = []
    lookups: dict[object, Any] = {}
    sharing = sum(config.max_bytes is None for config in corpus.sources.values())
    for name, config in corpus.sources.items():
        if not config.path:
            raise UserError(f"The source {name} has no path. Set corpus.sources.{name}.path.")
        inherited = frozenset(key for key in keys if getattr(config, key) == getattr(corpus, key))
        if config.max_bytes is None:
            config = replace(config, max_bytes=_share(corpus.max_bytes, sharing))
        sources += _by_name(CorpusSource(name, name, config, inherited, lookups=lookups))
    if corpus.path and not any("path" in source.inherited for source in sources):
        raise UserError(
            "corpus.path would not be read, as each of corpus.sources has a path of its own. "
            "Make it a source too, or leave it out."
        )
    return sources


def idle_inherited_keys(sources: Sequence[CorpusSource]) -> list[str]:
    """A warning for each key of `corpus` that applies to none of the sources that inherit it."""
    notes = []
    for key in sorted(set().union(*(source.passed_over for source in sources))):
        heirs = [source for source in sources if key in source.inherited]
        is_set = heirs and getattr(heirs[0].config, key) != getattr(_DEFAULTS, key)
        # With several paths, a key may pass over one and apply to another.
        if is_set and all(key in s.passed_over and not as_tuple(s.config.path)[1:] for s in heirs):
            notes.append(f"corpus.{key} does nothing, as it applies to none of corpus.sources.")
    return notes


def replaced_patterns(corpus: CorpusConfig) -> list[str]:
    """A warning for each source whose own `drop` lacks some of the corpus's."""
    return [
        f"corpus.sources.{name}.drop replaces corpus.drop, and lacks {len(lacking):,} of its "
        "patterns. To cut those from this source too, list them there."
        for name, source in corpus.sources.items()
        if (lacking := set(corpus.drop) - set(source.drop))
    ]


def choose_split(splits: Iterable[str], source: CorpusSource, name: str) -> str:
    """The split that the user named, else train, else the only one."""
    splits = [str(split) for split in splits]
    wanted = source.config.split or (splits[0] if len(splits) == 1 else "train")
    if wanted in splits:
        return wanted
    if wanted.partition("[")[0] in splits:
        advice = "Name a whole split, and set corpus.max_bytes to read a part of it."
    else:
        advice = suggest(wanted, splits)
    raise UserError(f"{source.key('split')}: {name} has no split {wanted}. {advice}")


def _by_name(source: CorpusSource) -> Iterator[CorpusSource]:
    """One source for each of a dataset's configurations."""
    config = source.config
    if config.group and config.group_by:
        if source.sets("group") == source.sets("group_by"):
            raise UserError(
                f"{source.key('group')} and {source.key('group_by')} both name the group. "
                "Keep one of them."
            )
        own_group = source.sets("group")
        config = replace(config, group_by=None) if own_group else replace(config, group=None)
    names = tuple(dict.fromkeys(as_tuple(config.name)))
    # A list of one name is still a list, and so a group, unless the source has a name to use.
    named_groups = not isinstance(config.name, str) and (len(names) > 1 or not source.name)
    for name in names or (None,):
        yield replace(
            source,
            passed_over=set(),
            group=config.group or (name if name and named_groups else source.group),
            config=replace(config, name=name, max_bytes=_share(config.max_bytes, len(names) or 1)),
        )


def _share(budget: ByteSize | None, parts: int) -> ByteSize | None:
    return None if budget is None else ByteSize(budget // parts)
