"""Deal a source's files out to shards: bundle the small ones and divide the large."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from tokenloom.corpus.faults import Broken, Faults
from tokenloom.corpus.files import COLUMNAR_FORMATS, File, Part
from tokenloom.corpus.formats.columnar import column_bytes, parquet_metadata
from tokenloom.corpus.limits import MB
from tokenloom.corpus.reading import group_of
from tokenloom.corpus.rules import BY_FILE, Rules
from tokenloom.corpus.shards import FileShard, Shard
from tokenloom.corpus.tables import top_level_columns
from tokenloom.corpus.tally import Tally

BUNDLE_BYTES = 16 * MB
PART_BYTES = 64 * MB
# Opening a file takes about as long as reading so many bytes of it.
_LEAST_WEIGHT = 2_000
_LEAST_REMOTE_WEIGHT = 250_000
_USUAL_COMPRESSION = 4
_USUAL_PARQUET_COMPRESSION = 2
_READER_VERSION = 1
"""Raise it when the same files and keys come to give other documents, so no run resumes wrongly."""


def partition(files: list[File], rules: Rules, source: str, ignored_files: int) -> list[Shard]:
    if rules.max_bytes is not None:
        bundles = [list(map(_whole, files))]
    else:
        bundles = list(_bundles(files, rules))
    return [
        _shard(parts, rules, source, 0 if index else ignored_files)
        for index, parts in enumerate(bundles)
    ]


def _bundles(files: list[File], rules: Rules) -> Iterator[list[Part]]:
    bundle: list[Part] = []
    size = 0
    for file in files:
        part = _whole(file)
        weight = BUNDLE_BYTES if part.text_bytes is None else part.text_bytes
        if file.format != "text" or file.name.startswith("hf://") or weight >= BUNDLE_BYTES:
            yield from ([part] for part in _divide(file, rules) or [part])
            continue
        weight = max(weight, _LEAST_REMOTE_WEIGHT if file.remote else _LEAST_WEIGHT)
        if size + weight > BUNDLE_BYTES:
            yield bundle
            bundle, size = [], 0
        bundle.append(part)
        size += weight
    if bundle:
        yield bundle


def _whole(file: File) -> Part:
    factor = _USUAL_PARQUET_COMPRESSION if file.format == "parquet" else 1
    if file.compression:
        factor = _USUAL_COMPRESSION
    return Part(file, file.size, None if file.size is None else file.size * factor)


def _divide(file: File, rules: Rules) -> list[Part]:
    """Nothing for a file that can only be read whole."""
    if file.storage is not None or file.compression or not file.size:
        return []
    if file.format == "parquet":
        try:
            return _row_group_parts(file, file.size, rules)
        except Broken as fault:
            Faults(file.name, rules.skip, Tally()).report(fault)  # If skipped, reading counts it.
    if file.format == "jsonl" and rules.encoding == "utf-8" and file.size >= 2 * PART_BYTES:
        count = file.size // PART_BYTES
        edges = [file.size * index // count for index in range(count + 1)]
        return [Part(file, end - at, end - at, range(at, end)) for at, end in pairwise(edges)]
    return []


def _row_group_parts(file: File, size: int, rules: Rules) -> list[Part]:
    metadata = parquet_metadata(file)
    columns = top_level_columns(metadata.schema.to_arrow_schema().names, rules)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    before = [0, *accumulate(column_bytes(row_group, columns) for row_group in row_groups)]
    total = before[-1]
    edges = [0]
    for index in range(1, metadata.num_row_groups):
        if before[index] - before[edges[-1]] >= PART_BYTES <= 2 * (total - before[index]):
            edges.append(index)
    if len(edges) == 1:
        return [Part(file, size, total)]
    return [
        Part(
            file,
            size * before[end] // total - size * before[at] // total,
            before[end] - before[at],
            range(at, end),
        )
        for at, end in pairwise([*edges, metadata.num_row_groups])
    ]


def _shard(parts: list[Part], rules: Rules, source: str, ignored_files: int) -> Shard:
    files = [part.file for part in parts]
    others = len(parts) - 1
    text_bytes = _total(part.text_bytes for part in parts)
    if rules.max_bytes is not None:
        text_bytes = rules.max_bytes if text_bytes is None else min(text_bytes, rules.max_bytes)
    groups = tuple(dict.fromkeys(group_of(file, rules) for file in files))
    by_column = rules.group_column and any(file.format != "text" for file in files)
    may_stop_short = rules.max_bytes is not None and rules.group_by == BY_FILE and len(groups) > 1
    return FileShard(
        name=parts[0].name + (f" and {others:,} more" if others else ""),
        source=source,
        identity=_identity(parts, rules, source),
        size=_total(part.size for part in parts) if rules.max_bytes is None else None,
        text_bytes=text_bytes,
        remote=any(file.remote for file in files),
        portable=not any(file.storage and "memory://" in file.storage.url for file in files),
        holds_gil=any(_is_parsed_by_python(file, rules) for file in files),
        groups=None if by_column or may_stop_short else groups,
        rules=rules,
        parts=tuple(parts),
        ignored_files=ignored_files,
    )


def _is_parsed_by_python(file: File, rules: Rules) -> bool:
    return not rules.plain if file.format in COLUMNAR_FORMATS else file.format != "text"


def _total(sizes: Iterable[int | None]) -> int | None:
    listed = list(sizes)
    return None if None in listed else sum(filter(None, listed))


def _identity(parts: list[Part], rules: Rules, source: str) -> str | None:
    if any(part.file.version is None for part in parts):
        return None
    digest = hashlib.sha256(ascii((_READER_VERSION, source, rules)).encode())
    for part in parts:
        file = part.file
        place = file.name if file.storage else ""
        facts = (place, file.path, file.size, file.version, file.format, file.named, part.span)
        digest.update(ascii(facts).encode())
    return digest.hexdigest()[:32]
