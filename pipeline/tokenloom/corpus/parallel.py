"""A folder of `LANG.txt` files that each translate the same text."""

import re
from dataclasses import dataclass
from pathlib import Path

from tokenloom.errors import UserError

_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([-_.][a-z0-9]+)*", re.IGNORECASE)
_ENGLISH = re.compile(r"(en|eng|english)([-_.].*)?", re.IGNORECASE)
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|notice|citation|sources)\b", re.IGNORECASE)
_REMEDY = "Give a folder with a file for each language, such as en.txt and de.txt."


@dataclass(frozen=True)
class Parallel:
    lines: dict[str, list[str]]
    """By language, without line ends and blank lines."""
    ignored: tuple[str, ...]
    """What else the folder holds, hidden files aside."""

    @property
    def english(self) -> str | None:
        return min(filter(_ENGLISH.fullmatch, self.lines), key=len, default=None)

    @property
    def aligned(self) -> bool:
        return len(set(map(len, self.lines.values()))) == 1


def read_parallel(location: str, key: str = "parallel") -> Parallel:
    """Read the folder's translations. `key` is what messages call the folder."""
    folder = Path(location).expanduser()
    if not folder.is_dir():
        raise UserError(f"{key}={location} is not a folder. {_REMEDY}")
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        files = {path: _read_lines(path) for path in entries if _may_be_a_translation(path)}
    except OSError as error:
        raise UserError(f"Can't read {error.filename}: {error.strerror}. {_REMEDY}") from error
    # Beside en.txt and de.txt, klingon.txt is a language if it is as long, and todo.txt is not.
    if lengths := {len(files[path]) for path in files if _LANGUAGE_CODE.fullmatch(path.stem)}:
        files = {
            path: lines
            for path, lines in files.items()
            if len(lines) in lengths or _ENGLISH.fullmatch(path.stem)
        }
    for path, lines in files.items():
        if not lines:
            raise UserError(f"{path} holds no text. Put its translation in it, or remove it.")
    if len(files) < 2:
        found = f"only {next(iter(files)).name}" if files else "no LANG.txt file"
        raise UserError(f"{key}={location} holds {found}. {_REMEDY}")
    return Parallel(
        {path.stem: lines for path, lines in files.items()},
        tuple(path.name for path in entries if path not in files),
    )


def _may_be_a_translation(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and not path.is_dir() and not _PAPERWORK.match(path.stem)


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line} is not UTF-8. Save the file as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    # Not splitlines: a sentence may hold U+2028 or a form feed.
    return [line for line in text.split("\n") if line.strip()]
