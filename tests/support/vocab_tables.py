"""Read `vocab.tsv` as a user would, by what the docs say of it."""

import csv
import re
from pathlib import Path

_ESCAPE = re.compile(r"\\(x..|u.{4}|U.{8}|.)|␣|.", re.DOTALL)
_NAMED = {"t": "\t", "n": "\n", "r": "\r"}


def vocab_rows(folder):
    with Path(folder, "vocab.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def unescaped(cell):
    data = b""
    for match in _ESCAPE.finditer(cell):
        if (code := match[1]) is None:
            data += match[0].replace("␣", " ").encode()
        elif code[0] == "x":
            data += bytes.fromhex(code[1:])
        else:
            data += (chr(int(code[1:], 16)) if code[1:] else _NAMED.get(code, code)).encode()
    return data
