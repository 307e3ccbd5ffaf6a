"""What goes wrong while reading, whether it stops the run, and the tally of what was read."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from tokenloom.corpus.batches import MAX_RECORD_BYTES
from tokenloom.errors import TransientError, UserError, causes, redact
from tokenloom.runtime.budget import MB

# Matched by name, because the clients are heavy to import and a user's fsspec plug-in has its own.
_NETWORK_FAULTS = frozenset(
    {
        "ClientConnectionError",
        "ClientPayloadError",
        "ConnectionError",
        "FSTimeoutError",
        "HTTPClientError",
        "IncompleteRead",
        "TimeoutError",
        "TransportError",
        "gaierror",
    }
)

_MAX_EXAMPLES = 5
_MAX_NOTES = 20


class BrokenInput(Exception):
    """A record or file that can't be read. Neither the cause nor the remedy quotes the corpus."""

    def __init__(self, cause: str, remedy: str = "Repair it", line: int | None = None) -> None:
        super().__init__(cause, remedy, line)
        self.cause = cause
        self.remedy = remedy
        self.line = line


def wrong_encoding(encoding: str, line: int | None = None) -> BrokenInput:
    return BrokenInput(f"not valid {encoding}", "Set corpus.encoding to the file's encoding", line)


def record_too_long(line: int | None = None) -> BrokenInput:
    cause = f"a record is over the limit of {MAX_RECORD_BYTES // MB} MB"
    return BrokenInput(cause, "Split it, check corpus.format", line)


@dataclass
class ReadTally:
    """What was read, and what was left out and why. The manifest stores these fields."""

    stored_bytes: int = 0
    """Bytes of the files as stored, compressed or not, that reading has passed."""
    files: int = 0
    documents: int = 0
    """The texts that were yielded. Each piece of a split document is one."""
    empty: int = 0
    """Null or empty texts, and those of which `drop` left nothing."""
    filtered: int = 0
    """Rows that did not meet `where`."""
    broken: int = 0
    """Records, or the rests of files, that `on_error=skip` passed over."""
    broken_examples: list[str] = field(default_factory=list)
    dropped_bytes: int = 0
    duplicates: int = 0
    """Documents or lines that `dedup` left out."""
    duplicate_bytes: int = 0
    shortened: int = 0
    """Documents that `max_document_bytes` cut short."""
    split: int = 0
    """Documents that were too long to stay in one piece."""
    unread_files: int = 0
    """Files that lay beyond `max_bytes`."""
    ignored_files: int = 0
    """Files in a folder that are not corpus. A folder such as `.git` counts as one."""
    json_as_text: int = 0
    """Files that were read as text, though they start like JSON Lines."""
    unread_examples: list[str] = field(default_factory=list)
    """The names of the first few of `unread_files`."""
    columns: dict[str, dict[str, int]] = field(default_factory=dict, compare=False)
    """For each group, the bytes that each column held in the rows that were parsed."""
    notes: list[str] = field(default_factory=list)
    """Warnings for the summary. They hold no corpus text and no folder's name."""

    def add_column(self, group: str, column: str, size: int) -> None:
        sizes = self.columns.setdefault(group, {})
        sizes[column] = sizes.get(column, 0) + size

    def add_unread(self, names: Sequence[str]) -> None:
        self.unread_files += len(names)
        self.unread_examples = sorted([*self.unread_examples, *names])[:_MAX_EXAMPLES]

    def note(self, *notes: str) -> None:
        self.notes = sorted({*self.notes, *notes})[:_MAX_NOTES]

    def __add__(self, other: "ReadTally") -> "ReadTally":
        names = [key.name for key in fields(self) if key.name != "columns"]
        total = ReadTally(**{name: getattr(self, name) + getattr(other, name) for name in names})
        # Sorted, so that the order in which shards finish doesn't show.
        total.broken_examples = sorted(total.broken_examples)[:_MAX_EXAMPLES]
        total.add_unread([])
        total.note()
        tallied = [item for each in (self, other) for item in each.columns.items()]
        for entry in sorted((group, *size) for group, sizes in tallied for size in sizes.items()):
            total.add_column(*entry)
        return total


@dataclass
class FaultHandler:
    """Raises or counts what is broken in one file or object."""

    name: str
    skip: bool
    tally: ReadTally
    by_row: bool = False
    lines_before: Callable[[], int] = int
    """Counts the lines before a part that starts in mid-file. Only a message calls it."""

    def report(self, fault: BrokenInput, line: int | None = None) -> None:
        if not self.skip:
            raise UserError(
                f"{self.describe(fault, line)}.\n"
                f"{fault.remedy}, or pass corpus.on_error=skip to leave it out."
            ) from None
        self.tally.broken += 1
        if len(self.tally.broken_examples) < _MAX_EXAMPLES:
            self.tally.broken_examples.append(self.describe(fault, line))

    def describe(self, fault: BrokenInput, line: int | None = None) -> str:
        line = line or fault.line
        if line is None:
            return f"{self.name}: {fault.cause}"
        separator = ", row " if self.by_row else ":"
        return f"{self.name}{separator}{self.lines_before() + line}: {fault.cause}"


def kinds_of(error: BaseException) -> set[str]:
    """The names of its classes, and of its causes' classes."""
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def gated_dataset(dataset: str) -> UserError:
    return UserError(
        f"{dataset} is gated. Accept its terms, or ask for access, at "
        f"https://huggingface.co/datasets/{dataset}\nThen log in to that account with hf auth "
        "login, by a token that may read gated repositories."
    )


def redacted_reason(error: BaseException) -> str:
    """The first line of a library's error, without credentials or a full stop."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return redact(text.splitlines()[0])[:300].rstrip(".")


def http_status(error: BaseException) -> int | None:
    for cause in causes(error):
        response = getattr(cause, "response", None)
        status = getattr(response, "status_code", None) or getattr(cause, "status", None)
        if isinstance(status, int) and status >= 400:
            return status
    return None


def network_fault(error: BaseException, name: str) -> TransientError | None:
    """The error to raise if a retry may cure `error`."""
    status = http_status(error)
    if status is None:
        if not kinds_of(error) & _NETWORK_FAULTS:
            return None
        what = f"the connection failed ({type(list(causes(error))[-1]).__name__})"
    elif status == 429:
        return TransientError(
            f"{name}: the server's rate limit is reached (429). Run the command again later, or "
            "with fewer threads. The Hub allows more after hf auth login."
        )
    elif status >= 500 or status == 408:
        what = f"the server answered {status}"
    else:
        return None
    return TransientError(f"{name}: {what}. Check the network and run the command again.")


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Turn whatever a file system raises into a message, which `on_error=skip` never swallows."""
    try:
        yield
    except (UserError, BrokenInput, MemoryError):
        raise
    except Exception as error:
        if transient := network_fault(error, name):
            raise transient from None
        dataset = re.search(r"hf://datasets/([^/]+/[^/@]+)", name)
        if dataset and "GatedRepoError" in kinds_of(error):
            raise gated_dataset(dataset[1]) from None
        if status := http_status(error):
            what = f"the server answered {status}"
        else:
            what = (
                "no such file" if isinstance(error, FileNotFoundError) else redacted_reason(error)
            )
        raise UserError(
            f"Can't read {name}: {what}. Check corpus.path, and that you may read it."
        ) from None
