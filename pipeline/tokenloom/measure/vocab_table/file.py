"""Write `vocab.tsv`, and read it back where it still describes its folder's tokenizer."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from tokenloom.errors import UserError
from tokenloom.measure.vocab_table.rows import SUSPECTS, Row
from tokenloom.runtime.manifest import file_sha256, read_manifest
from tokenloom.tokenizer.loading import folder_of
from tokenloom.tokenizer.spec import TokenizerSpec

VOCAB_TABLE = "vocab.tsv"
_VERSION = 1
_HEADER = "\t".join(Row._fields)


class TableRecord(TypedDict):
    """What the manifest says of the file."""

    format_version: int
    suspects: dict[str, int]
    sample_bytes: int
    """How much text the figures marked `sample` are of."""


def write_table(folder: Path, rows: Sequence[Row], sample_bytes: int) -> TableRecord:
    with (folder / VOCAB_TABLE).open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{_HEADER}\n")
        file.writelines(f"{line_of(row)}\n" for row in rows)
    found = Counter(row.suspect for row in rows)
    suspects = {name: found[name] for name in SUSPECTS}
    return {"format_version": _VERSION, "suspects": suspects, "sample_bytes": sample_bytes}


def line_of(row: Row) -> str:
    return "\t".join(["" if value is None else str(value) for value in row])


def stored_rows(name: str, spec: TokenizerSpec, warn: Callable[[str], None]) -> list[Row] | None:
    """The rows in the folder of the tokenizer `name`, if it has them and they can be believed."""
    if not (folder := folder_of(name)) or not (file := folder / VOCAB_TABLE).is_file():
        return None
    try:
        manifest = read_manifest(folder, "tokenizer")
        if manifest["vocab_table"]["format_version"] > _VERSION:
            raise ValueError("a later version")
        if manifest["fingerprint"] == file_sha256(folder / "tokenizer.json"):
            header, *lines = file.read_text("utf-8").splitlines()
            rows = list(map(_row, lines))
            if header == _HEADER and [row.id for row in rows] == list(spec.tokens):
                return rows
        reason = "it or the tokenizer has changed since training"
    except (UserError, OSError, ValueError, KeyError):
        reason = "it is not as this version of tokenloom writes it"
    warn(f"The figures of {file} are left out: {reason}.")
    return None


def _row(line: str) -> Row:
    index, text, kind, script, count, group, documents, suspect, *bases = line.split("\t")
    if len(bases) != 2 or (suspect and suspect not in SUSPECTS):
        raise ValueError(line)
    uses, found = int(count) if count else None, int(documents) if documents else None
    return Row(int(index), text, kind, script, uses, group, found, suspect, *bases)
