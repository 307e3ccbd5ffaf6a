"""Turn the `corpus` keys into shards, and find every mistake that can be known before reading.

Small files are bundled into one shard, and large ones divided among several.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from tokenloom.config.schema import GIVEN_IN_PYTHON, CorpusConfig
from tokenloom.corpus.batches import SAMPLE_ROWS
from tokenloom.corpus.column_choice import ColumnChoice, choose_columns
from tokenloom.corpus.columns import DEFAULT_COLUMN
from tokenloom.corpus.faults import BrokenInput, FaultHandler, ReadTally
from tokenloom.corpus.files import File, FileSlice
from tokenloom.corpus.formats.table import import_function
from tokenloom.corpus.hub_addresses import HUB_PREFIX, pinned_corpus, without_commit
from tokenloom.corpus.listing import Listing, list_files
from tokenloom.corpus.objects import object_shard
from tokenloom.corpus.rules import BY_FILE, Rules, SplitsCleanly, rules_for
from tokenloom.corpus.shards import FileShard, Shard, sample_file
from tokenloom.corpus.sources import (
    CorpusSource,
    as_tuple,
    flatten_sources,
    idle_inherited_keys,
    replaced_patterns,
)
from tokenloom.corpus.spread import SpreadShard
from tokenloom.errors import UserError, listed
from tokenloom.runtime.budget import MB, total_size

BUNDLE_BYTES = 16 * MB
# Opening a file takes about as long as reading this many bytes of it.
_LEAST_WEIGHT = 2_000
_LEAST_REMOTE_WEIGHT = 250_000
_USUAL_COMPRESSION = 4
_SOURCES_AT_ONCE = 8
_FIXED_COLUMNS = ("csv", "tsv", "parquet", "arrow")
_READER_VERSION = 1
"""Raise it when the same files and keys come to give other documents, so no run resumes wrongly."""


def plan_shards(
    config: CorpusConfig,
    data: object | None = None,
    *,
    splits_cleanly: SplitsCleanly,
    memory: int | None = None,
) -> list[Shard]:
    """The shards of a corpus, in an order that doesn't depend on the machine.

    `splits_cleanly(left, right)` says whether a long document may be cut between two texts. It
    travels with the shards, so it has to be picklable, and it is no part of their identity. Nor
    is `memory`, the run's bound, which every record must fit.
    """
    from_python = as_tuple(config.path) == (GIVEN_IN_PYTHON,)
    if data is None and from_python:
        raise UserError("This run's corpus was given in Python. Pass it again, or set corpus.path.")
    if data is not None and (config.sources or (config.path and not from_python)):
        key = "corpus.sources" if config.sources else "corpus.path"
        raise UserError(f"Both data and {key} name the corpus. Pass one of them.")

    sources = [
        (source, rules_for(source, splits_cleanly, memory)) for source in flatten_sources(config)
    ]
    if data is not None:
        return [object_shard(data, *sources[0])]
    listings = [list_files(source) for source, _ in sources]
    # Looking at each source's first rows is mostly waiting, if they are remote.
    remote = any(file.remote for listing in listings for file in listing.files[:1])
    with ThreadPoolExecutor(_SOURCES_AT_ONCE) as pool:
        each = pool.map if remote and sources[1:] else map
        planned = list(each(_file_shards, *zip(*sources, strict=True), listings))
    first, *others = chain.from_iterable(planned)
    notes = idle_inherited_keys([source for source, _ in sources]) + replaced_patterns(config)
    return [replace(first, notes=(*first.notes, *notes)), *others]


def as_read(corpus: CorpusConfig, shards: Sequence[Shard]) -> CorpusConfig:
    """The corpus keys with the commits that these shards read, so that a repeat reads the same."""
    return pinned_corpus(corpus, ((shard.source, pin) for shard in shards for pin in shard.pins))


def check_all_was_found(
    shards: Sequence[Shard], tallies: Mapping[str, ReadTally], verb: str
) -> None:
    """After reading, refuse a source that gave no text, and a listed column that no row had."""
    for source, tally in tallies.items():
        if not tally.documents and tally.duplicates:
            raise UserError(
                f"corpus.dedup leaves nothing of the source {source}, as others have all its text. "
                f"Remove it, or set corpus.sources.{source}.dedup=none."
            )
        if not tally.documents:
            raise UserError(
                f"{f'The source {source}' if source else 'The corpus'} has no text to {verb}. "
                f"Empty documents: {tally.empty:,}; failed corpus.where: {tally.filtered:,}; "
                f"broken: {tally.broken:,}.\nCheck its path, column, where and drop."
            )
    for shard in shards:
        for column in shard.unseen_columns:
            if not any(column in sizes for sizes in tallies[shard.source].columns.values()):
                raise UserError(f"corpus.column: no row has {column}. Take it out of the list.")


def _file_shards(source: CorpusSource, rules: Rules, listing: Listing) -> list[Shard]:
    files = listing.files
    if not files:
        raise UserError(f"{source.key('path')} is empty. Name a file, a folder or a dataset.")
    if all(file.size == 0 for file in files):
        names, verb = listed([file.name for file in files], 1), "are" if files[1:] else "is"
        raise UserError(f"{source.key('path')}: {names} {verb} empty. Name files that hold text.")

    texts = [file for file in files if not _has_records(file)]
    records = [file for file in files if _has_records(file)]
    if texts:
        keys = ["where", "count_column", *(["group_by"] if rules.group_column else [])]
        # Beside records, inherited keys do apply.
        about = replace(source, passed_over=set()) if records else source
        about.refuse(keys if records else ["column", *keys], f"text files such as {texts[0].name}")
    if all(file.format.is_columnar for file in files):
        source.refuse(["encoding"], "Parquet and Arrow, which are always UTF-8")
    choice = _choose_columns(records, rules, source)
    if records or any(file.members for file in files):
        rules = choice.rules
    # One worker reads a source that has a budget, so that it can stop at the right document.
    bundles = _bundles(files, rules) if rules.max_bytes is None else [list(map(_whole, files))]
    first, *others = (_shard(parts, rules, source.name) for parts in bundles)
    notes = (*listing.notes, *choice.notes, *_idle_keys(files, source))
    first = replace(first, ignored_files=listing.ignored, notes=notes, unseen_columns=choice.unseen)
    return [replace(first, pins=listing.pins), *others]


def _has_records(file: File) -> bool:
    return file.members.has_records if file.members else not file.format.is_text


def _choose_columns(files: list[File], rules: Rules, source: CorpusSource) -> ColumnChoice:
    for file in files:
        if sample := sample_file(file, rules):
            short = len(sample) < SAMPLE_ROWS and (file.size or MB) < MB and not file.members
            complete = len(files) == 1 and (short or file.format.name in _FIXED_COLUMNS)
            return choose_columns(sample, file.name, rules, source, complete=complete)
    return ColumnChoice(replace(rules, columns=rules.columns or (DEFAULT_COLUMN,)))


def _idle_keys(files: list[File], source: CorpusSource) -> list[str]:
    notes = []
    if not any(file.format.name in ("csv", "tsv", "tar") for file in files):
        notes += source.idle(["header", "quoting"], "files that are neither CSV nor TSV")
    if source.config.max_bytes is None:
        notes += source.idle(["sample"], "a corpus without max_bytes")
    return notes


def _bundles(files: list[File], rules: Rules) -> Iterator[list[FileSlice]]:
    """The parts of each shard. Only small text files share one."""
    bundle: list[FileSlice] = []
    size = 0
    for file in files:
        part = _whole(file)
        weight = BUNDLE_BYTES if part.text_bytes is None else part.text_bytes
        if not file.format.is_text or file.name.startswith("hf://") or weight >= BUNDLE_BYTES:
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


def _whole(file: File) -> FileSlice:
    factor = _USUAL_COMPRESSION if file.compression else file.format.expansion
    return FileSlice(file, file.size, None if file.size is None else file.size * factor)


def _divide(file: File, rules: Rules) -> list[FileSlice]:
    """The parts of a large file, or none if it can only be read whole."""
    if file.format.divider and file.size and file.storage is None and not file.compression:
        try:
            return import_function(file.format.divider)(file, file.size, rules)
        except BrokenInput as fault:
            # If the fault is skipped, reading counts it.
            FaultHandler(file.name, rules.skip, ReadTally()).report(fault)
    return []


def _shard(parts: list[FileSlice], rules: Rules, source: str) -> FileShard:
    files = [part.file for part in parts]
    text_bytes = total_size(part.text_bytes for part in parts)
    if rules.max_bytes is not None:
        text_bytes = rules.max_bytes if text_bytes is None else min(text_bytes, rules.max_bytes)
    groups = tuple(dict.fromkeys(rules.group_of(file) for file in files))
    by_column = rules.group_column and any(not file.format.is_text for file in files)
    by_member = rules.group_by == BY_FILE and any(file.members for file in files)
    may_stop_short = rules.max_bytes is not None and rules.group_by == BY_FILE and len(groups) > 1
    return (SpreadShard if rules.spread else FileShard)(
        name=listed([part.name for part in parts], 1),
        source=source,
        identity=_identity(parts, rules, source),
        size=total_size(part.size for part in parts) if rules.max_bytes is None else None,
        text_bytes=text_bytes,
        remote=any(file.remote for file in files),
        portable=not any(file.storage and "memory://" in file.storage.url for file in files),
        holds_gil=any(_is_parsed_by_python(file, rules) for file in files),
        groups=None if by_column or by_member or may_stop_short else groups,
        rules=rules,
        parts=tuple(parts),
        ignored_files=0,
        changed=max(file.changed for file in files),
    )


def _is_parsed_by_python(file: File, rules: Rules) -> bool:
    if file.format.is_columnar:
        return not rules.plain or rules.has_conversations
    return not file.format.is_text


def _identity(parts: list[FileSlice], rules: Rules, source: str) -> str | None:
    """A digest of the files and the rules. A resumed run finds its finished shards by it."""
    if any(part.file.version is None for part in parts):
        return None
    digest = hashlib.sha256(ascii((_READER_VERSION, source, rules, *rules.later_keys)).encode())
    for part in parts:
        file = part.file
        place, path = file.name if file.storage else "", file.path
        if HUB_PREFIX in place:  # Its version is a hash of the file, so other commits may pass.
            place, path = without_commit(place), without_commit(path)
        facts = (place, path, file.size, file.version, file.format.name, file.named, part.span)
        digest.update(ascii((*facts, file.members) if file.members else facts).encode())
    return digest.hexdigest()[:32]
