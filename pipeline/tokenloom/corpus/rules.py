"""How one source's records become documents: its keys, checked and parsed."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field

from tokenloom.corpus.drop import check_pattern
from tokenloom.corpus.sources import Source, as_tuple
from tokenloom.corpus.where import Comparison, parse_comparison
from tokenloom.errors import UserError

SplitsCleanly = Callable[[str, str], bool]
"""Given the text on either side of a cut, whether no pre-token spans it."""

BY_FILE = "file"


@dataclass(frozen=True)
class Rules:
    """Its `repr` is part of a shard's identity."""

    columns: tuple[str, ...]
    group: str
    group_by: str | None
    where: tuple[Comparison, ...]
    drop: tuple[str, ...]
    max_bytes: int | None
    max_document_bytes: int | None
    encoding: str
    skip: bool
    splits_cleanly: SplitsCleanly = field(repr=False, compare=False)

    @property
    def group_column(self) -> str | None:
        return None if self.group_by == BY_FILE else self.group_by

    @property
    def plain(self) -> bool:
        """Whether one column is all that is needed of a row."""
        return len(self.columns) == 1 and not self.where and not self.group_column

    def needed_columns(self) -> list[tuple[str, str]]:
        """Each column that is read, with the key that names it."""
        needed = [(column, "column") for column in self.columns]
        needed += [(comparison.column, "where") for comparison in self.where]
        return [*needed, (self.group_column, "group_by")] if self.group_column else needed


def rules_for(source: Source, splits_cleanly: SplitsCleanly) -> Rules:
    config = source.config
    for pattern in config.drop:
        check_pattern(pattern)
    return Rules(
        columns=tuple(dict.fromkeys(as_tuple(config.column))),
        group=source.group,
        group_by=config.group_by,
        where=tuple(map(parse_comparison, config.where)),
        drop=tuple(config.drop),
        max_bytes=config.max_bytes,
        max_document_bytes=config.max_document_bytes,
        encoding=_canonical_encoding(config.encoding),
        skip=config.on_error == "skip",
        splits_cleanly=splits_cleanly,
    )


def _canonical_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Refuses codecs that aren't for text, such as base64.
    except (LookupError, ValueError):
        raise UserError(
            f"corpus.encoding={name} is not an encoding, and none is guessed. "
            "Name one that Python knows, such as utf-8, utf-16, cp1252 or gb18030."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")
