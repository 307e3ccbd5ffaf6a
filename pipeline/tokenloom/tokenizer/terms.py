"""The terms that a key such as `words` or `keep` lists, or names a file of."""

from pathlib import Path

from tokenloom.errors import UserError

MAX_TERM_CHARACTERS = 1000


def read_terms(value: str | tuple[str, ...] | None, key: str) -> tuple[str, ...]:
    """Each term once, in order. A string is a file with one a line, whose margins are dropped."""
    if isinstance(value, str):
        terms = [line.strip() for line in _read(value, key).split("\n")]
        if not any(terms):
            raise UserError(f"{key}={value} holds no term. Write one on each line.")
    else:
        terms = list(value or ())
    for number, term in enumerate(terms, 1):
        place = f"Line {number} of {value}" if isinstance(value, str) else f"Item {number} of {key}"
        if len(term) > MAX_TERM_CHARACTERS:
            raise UserError(
                f"{place} has {len(term):,} characters, and a term at most "
                f"{MAX_TERM_CHARACTERS:,}. Give each term by itself."
            )
        if "\0" in term or term.encode(errors="replace").decode() != term:
            raise UserError(f"{place} is not plain text. Write it in UTF-8.")
    return tuple(dict.fromkeys(term for term in terms if term))


def _read(name: str, key: str) -> str:
    try:
        return Path(name).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(
            f"Can't read {key}={name}: {error.strerror}. Name a file, or write a list: {key}=[a,b]."
        ) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"Line {line} of {name} is not UTF-8. Save the file as UTF-8.") from error
