"""A table of what an hour of work earns in each language."""

import csv
import math
import re
from collections.abc import Collection

from tokenloom.errors import UserError, listed, shortened
from tokenloom.runtime.user_files import read_user_text

_FORM = "Write a language and its hourly wage on each line, as de,24.50."
_NUMBER = re.compile(r"\d+(\.\d+)?([eE][-+]?\d+)?|\.\d+")


def read_wages(file: str, languages: Collection[str]) -> dict[str, float]:
    """The wages of those `languages` that the file has. Other rows, as a header, are ignored."""
    lines = read_user_text(file, "wages").split("\n")
    named = {language.casefold(): language for language in languages}
    wages: dict[str, float] = {}
    for number, line in enumerate(lines, 1):
        delimiter = next(filter(line.__contains__, "\t;"), ",")
        cells = next(csv.reader([line[:1000]], delimiter=delimiter, skipinitialspace=True))
        name, *rest = [cell.strip() for cell in cells if cell.strip()] or [""]
        if not (language := named.get(name.casefold())):
            continue
        if len(rest) != 1 or not _NUMBER.fullmatch(rest[0]) or not 0 < float(rest[0]) < math.inf:
            shown = shortened(line.strip(), 40)
            raise UserError(f"{file}:{number} needs one plain number above 0: {shown}\n{_FORM}")
        if wages.setdefault(language, float(rest[0])) != float(rest[0]):
            raise UserError(f"{file}:{number} gives {language} a second wage. Keep one of them.")
    if not wages:
        raise UserError(
            f"wages={file} has none of the parallel text's languages, which are "
            f"{listed(list(languages))}.\n{_FORM}"
        )
    return wages
