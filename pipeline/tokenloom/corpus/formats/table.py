"""The table of corpus formats. A new format is one file in this folder and one line here.

`--help` reads this table, so it names the readers and imports each only when it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal


@dataclass(frozen=True)
class CorpusFormat:
    name: str
    endings: tuple[str, ...]
    kind: Literal["text", "rows", "columnar", "archive"]
    """What its reader yields.

    text       a `StreamedDocument`, as the file is one document
    rows       each record as `(line number, row)`, where a row is a mapping, a text or a list
    columnar   Arrow record batches; with None for `rules`, a sample of all columns
    archive    each `File` in it, which is then read by its own format
    """
    reader: str
    """`module.function` in this folder: a generator of `(part, rules, faults, on_read)`."""
    divider: str | None = None
    """Likewise a function of `(file, size, rules)`, which divides a local file into parts."""
    in_source_trees: bool = False
    """Whether such files also lie beside code, as settings and fixtures, and are text there."""
    expansion: int = 1
    """About how many bytes of text a stored byte gives, for a format that compresses itself."""

    @property
    def is_text(self) -> bool:
        return self.kind == "text"

    @property
    def is_columnar(self) -> bool:
        return self.kind == "columnar"

    @property
    def is_archive(self) -> bool:
        return self.kind == "archive"


TEXT = CorpusFormat("text", (), "text", "text.read_text")
"""The format of a file whose ending no other format has."""

_FORMATS = (
    TEXT,
    CorpusFormat(
        "jsonl",
        (".jsonl", ".ndjson"),
        "rows",
        "json_records.read_jsonl",
        divider="json_records.divide_jsonl",
    ),
    CorpusFormat("json", (".json",), "rows", "json_records.read_json", in_source_trees=True),
    CorpusFormat("csv", (".csv",), "rows", "delimited.read_csv", in_source_trees=True),
    CorpusFormat("tsv", (".tsv",), "rows", "delimited.read_tsv", in_source_trees=True),
    CorpusFormat(
        "parquet",
        (".parquet", ".pq"),
        "columnar",
        "columnar.read_parquet",
        divider="columnar.divide_parquet",
        expansion=2,
    ),
    CorpusFormat("arrow", (".arrow", ".feather"), "columnar", "columnar.read_arrow"),
    # Both end in .tar, so their first files tell them apart.
    CorpusFormat("tar", (), "archive", "tar.read_tar"),
    CorpusFormat("webdataset", (), "rows", "tar.read_webdataset"),
)
CORPUS_FORMATS = {each.name: each for each in _FORMATS}
FORMAT_OF_ENDING = {ending: each for each in _FORMATS for ending in each.endings}


def import_function(name: str) -> Callable[..., Any]:
    """Import a format's `reader` or `divider`."""
    module, function = name.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)
