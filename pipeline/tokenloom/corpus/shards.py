"""A shard is a stretch of the corpus that one worker reads from end to end."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from tokenloom.corpus.batches import Batch, Documents, Pieces, regroup
from tokenloom.corpus.documents import finish
from tokenloom.corpus.files import Part
from tokenloom.corpus.reading import read_part
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.tally import Tally


@dataclass(frozen=True, kw_only=True)
class Shard(ABC):
    name: str
    """For messages and the manifest, so without credentials."""
    source: str
    """The name of its source, or nothing for an unnamed one."""
    identity: str | None
    """A digest of what is read and how. None where a change could go unnoticed."""
    size: int | None
    """The stored bytes that it will read, if known."""
    text_bytes: int | None
    """A rough estimate of the text that it will yield."""
    remote: bool
    portable: bool
    """Whether it can be pickled and read in another process."""
    holds_gil: bool
    """Whether reading it is Python's work, so that threads would gain nothing."""
    groups: tuple[str, ...] | None
    """The groups that it yields, if they are known before reading."""
    rules: Rules = field(repr=False)

    def batches(self, tally: Tally) -> Iterator[Batch]:
        """Read the shard from its start, adding to `tally` on the way."""
        with closing(self._read(tally)) as stream:
            yield from regroup(finish(stream, self.rules, tally, self.name))

    @abstractmethod
    def _read(self, tally: Tally) -> Generator[Documents | Pieces, None, None]: ...


@dataclass(frozen=True, kw_only=True)
class FileShard(Shard):
    parts: tuple[Part, ...] = field(repr=False)
    ignored_files: int
    """Those of its whole source, in the source's first shard."""

    def _read(self, tally: Tally) -> Generator[Documents | Pieces, None, None]:
        tally.ignored_files += self.ignored_files
        opened = 0
        try:
            for part in self.parts:
                opened += 1
                yield from read_part(part, self.rules, tally)
        except GeneratorExit:
            tally.unread_files += len(self.parts) - opened
            raise
