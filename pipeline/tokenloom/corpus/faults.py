"""What goes wrong while reading, and whether it stops the run, is skipped or may be retried."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tokenloom.corpus.limits import MAX_RECORD_BYTES, MB
from tokenloom.corpus.tally import MAX_EXAMPLES, Tally
from tokenloom.errors import TransientError, UserError
from tokenloom.runtime.redact import redact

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


class Broken(Exception):
    """A record or file that can't be read. Neither the cause nor the remedy quotes the corpus."""

    def __init__(self, cause: str, remedy: str = "Repair it", line: int | None = None) -> None:
        super().__init__(cause, remedy, line)
        self.cause = cause
        self.remedy = remedy
        self.line = line


def wrong_encoding(encoding: str, line: int | None = None) -> Broken:
    return Broken(f"not valid {encoding}", "Set corpus.encoding to the file's encoding", line)


def record_too_long(line: int | None = None) -> Broken:
    cause = f"a record is over the limit of {MAX_RECORD_BYTES // MB} MB"
    return Broken(cause, "Split it, check corpus.format", line)


@dataclass
class Faults:
    """Raises or counts what is broken in one file or object."""

    name: str
    skip: bool
    tally: Tally
    by_row: bool = False
    lines_before: Callable[[], int] = int
    """For a part from the middle of a file. It is asked only when a message needs it."""

    def report(self, fault: Broken, line: int | None = None) -> None:
        if not self.skip:
            raise UserError(
                f"{self.describe(fault, line)}.\n"
                f"{fault.remedy}, or pass corpus.on_error=skip to leave it out."
            ) from None
        self.tally.broken += 1
        if len(self.tally.broken_examples) < MAX_EXAMPLES:
            self.tally.broken_examples.append(self.describe(fault, line))

    def describe(self, fault: Broken, line: int | None = None) -> str:
        line = line or fault.line
        if line is None:
            return f"{self.name}: {fault.cause}"
        separator = ", row " if self.by_row else ":"
        return f"{self.name}{separator}{self.lines_before() + line}: {fault.cause}"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def first_line(error: BaseException) -> str:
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
        kinds = {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}
        if not kinds & _NETWORK_FAULTS:
            return None
        what = f"the connection failed ({type(list(causes(error))[-1]).__name__})"
    elif status >= 500 or status in (408, 429):
        what = f"the server answered {status}"
    else:
        return None
    return TransientError(f"{name}: {what}. Check the network and run the command again.")


@contextmanager
def reaching(name: str) -> Iterator[None]:
    """Turn whatever a file system raises into a message, which `on_error=skip` never swallows."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        if passing := network_fault(error, name):
            raise passing from None
        if status := http_status(error):
            what = f"the server answered {status}"
        else:
            what = "no such file" if isinstance(error, FileNotFoundError) else first_line(error)
        raise UserError(
            f"Can't read {name}: {what}. Check corpus.path, and that you may read it."
        ) from None
