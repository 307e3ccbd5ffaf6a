"""The errors that a user sees in place of a traceback, retries, and the wording of messages."""

import glob
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

_INVISIBLE = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")
Result = TypeVar("Result")

WAITS = (1.0, 2.0, 4.0)


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy."""


class TransientError(UserError):
    """A fault outside the user's input, such as a dropped connection, that a retry may cure."""


def plural(number: int, noun: str) -> str:
    """The number with its noun: `1 file`, `1,200 files`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str], limit: int = 6, *, rest: str = " and {:,} more") -> str:
    """The first `limit` items, with commas. `rest` follows if there are more, with their number."""
    shown = ", ".join(items[:limit])
    return shown + rest.format(len(items) - limit) if len(items) > limit else shown


def shortened(text: str, limit: int) -> str:
    """The first `limit` characters, and an ellipsis if there are more."""
    return f"{text[:limit]}…" if len(text) > limit else text


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, its cause, the cause of that, and so on."""
    while error is not None:
        yield error
        error = error.__cause__


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a message."""
    return (str(error).strip() or repr(error)).splitlines()[0][:300]


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(wrong.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[near[0]]}?"
    return f"Choose from: {listed(list(by_lowercase.values()), 20, rest=', …')}."


def suggest_path(missing: Path) -> str:
    """A sentence that offers a neighbour with a similar name, or nothing."""
    siblings = glob.glob("*", root_dir=missing.parent)  # noqa: PTH207
    near = get_close_matches(missing.name, siblings, n=1)
    return f"Did you mean {missing.with_name(near[0])}?" if near else ""


def how_to_install(extra: str) -> str:
    return f"run pip install '.[{extra}]' in tokenloom's folder"


def require_extra(extra: str, needing: str) -> None:
    """Stop unless the libraries of the extra `gguf` or `sentencepiece` are installed."""
    for module in {"sentencepiece": ("sentencepiece", "google.protobuf")}.get(extra, (extra,)):
        with suppress(ImportError, ValueError):
            if find_spec(module):
                continue
        library = module.rpartition(".")[2]
        raise UserError(f"{needing} needs the {library} library: {how_to_install(extra)}.")


def printable(text: str) -> str:
    """`text` with control characters written as Python escapes them."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in _INVISIBLE or char in _REORDERING
        else char
        for char in text
    )


def shown_name(name: str) -> str:
    """A name with escapes for all that can't be seen, so that two names never look the same."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def redact(text: str) -> str:
    """Drop `user:password@` from every URL in `text`, and the query that signs a web address."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", text))


def with_retries(attempt: Callable[[], Result], *, repeatable: bool) -> Result:
    """Call `attempt` up to four times; once if it isn't `repeatable`, like a generator."""
    for wait in WAITS if repeatable else ():
        with suppress(TransientError):
            return attempt()
        time.sleep(wait)
    return attempt()
