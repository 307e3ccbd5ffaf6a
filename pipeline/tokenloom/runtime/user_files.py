"""Read a small text file that a key names."""

from pathlib import Path

from tokenloom.errors import UserError


def read_user_text(name: str, key: str, remedy: str = "Check the path.") -> str:
    """The text without a BOM, and with any kind of line end as `\\n`."""
    try:
        return Path(name).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Can't read {key}={name}: {error.strerror}. {remedy}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"Line {line} of {name} is not UTF-8. Save the file as UTF-8.") from error
