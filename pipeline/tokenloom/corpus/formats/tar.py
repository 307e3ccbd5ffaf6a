"""Tar archives, in one pass from start to end: as a folder of files, or as WebDataset's samples."""

import json
import tarfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import IO, Self

from tokenloom.corpus import folders
from tokenloom.corpus.batches import BLOCK_BYTES
from tokenloom.corpus.columns import DEFAULT_COLUMN
from tokenloom.corpus.faults import BrokenInput, FaultHandler, wrong_encoding
from tokenloom.corpus.files import File, FileSlice, OnRead, as_stream, spooled, utf8_blocks
from tokenloom.corpus.formats.record_size import check_json, check_length
from tokenloom.corpus.rules import Rules
from tokenloom.runtime.budget import MB

_SURVEYED_FILES = 2000
_SURVEYED_BYTES = {False: 64 * MB, True: 4 * MB}  # by whether they are downloaded


def identify(archive: File, format_name: str | None) -> File:
    """The archive with the format that its first files show. A fault is left for reading."""
    if format_name == "webdataset":
        return folders.with_format(archive, format_name)
    head, size = [], 0
    with suppress(BrokenInput), closing(_members(archive, lambda _: None)) as members:
        for member in filter(None, members):
            head.append(member)
            size += member.size or 0
            if len(head) >= _SURVEYED_FILES or size > _SURVEYED_BYTES[archive.remote]:
                break
    if not format_name and _are_samples(head):
        return folders.with_format(archive, "webdataset")
    survey = folders.survey(head, None if format_name == "tar" else format_name)
    return replace(folders.with_format(archive, "tar"), members=survey)


def read_tar(
    part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead
) -> Iterator[File]:
    survey = part.file.members
    assert survey
    for member in _members(part.file, on_read):
        chosen = member and folders.as_corpus(member, survey)
        if member and not chosen and not survey.has_code and not survey.format_name:
            chosen = folders.as_corpus(member, replace(survey, as_dataset=True))  # late records
        if not chosen:
            faults.tally.ignored_files += 1
            continue
        if chosen.format.is_columnar:
            chosen = replace(chosen, opener=partial(spooled, chosen))
        try:
            yield chosen
        except GeneratorExit:
            faults.tally.note(
                "corpus.max_bytes ended inside a tar archive, whose later files were left out. "
                "Unpack it to draw from all of them with corpus.sample=spread."
            )
            raise


def read_webdataset(
    part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead
) -> Iterator[tuple[int, object]]:
    """A row for each run of files with one stem, whose endings name its columns."""

    def wanted(member: File) -> bool:
        if not (taken := _is_wanted(member, rules)) and member.suffix in folders.TEXT_ENDINGS:
            faults.tally.note(
                f"A tar archive was read as WebDataset, without its {member.suffix} files. If it "
                "is a folder of documents, set corpus.format=tar."
            )
        return taken

    samples = groupby(filter(None, _members(part.file, on_read)), _sample_key)
    for number, (_, members) in enumerate(samples, 1):
        try:
            row = {_ending(member): _content(member, rules) for member in filter(wanted, members)}
        except BrokenInput as fault:
            faults.report(fault, number)
            continue
        if "txt" in row:
            row.setdefault(DEFAULT_COLUMN, row["txt"])
        if row:
            yield number, row
        else:
            faults.tally.empty += 1


def _sample_key(member: File) -> str:
    return member.path.removesuffix(member.basename) + member.stem


def _ending(member: File) -> str:
    ending = member.basename.partition(".")[2]
    return ending.rpartition(".")[0] if member.compression else ending


def _are_samples(head: list[File]) -> bool:
    """Whether most files come in runs such as 0001.jpg, 0001.json and 0001.txt."""
    runs = [list(run) for _, run in groupby(head, _sample_key)]
    samples = [
        run
        for run in runs
        if len(run) > 1
        and all(file.format.is_text or file.format.name == "json" for file in run)
        and any(file.suffix in (".txt", ".json") for file in run)
    ]
    return 2 * len(samples) > len(runs)


def _is_wanted(member: File, rules: Rules) -> bool:
    ending = _ending(member).lower()
    if not rules.columns:
        return member.suffix in (".txt", ".text", ".json", ".cls")
    paths = [f"{column.lower()}." for column, _ in rules.needed_columns()]
    if ending == "txt" and f"{DEFAULT_COLUMN}." in paths:
        return True
    return any(path.startswith(f"{ending}.") for path in paths)


def _content(member: File, rules: Rules) -> object:
    with utf8_blocks(member, rules.encoding, lambda _: None) as blocks:
        content = bytearray()
        for block in blocks:
            content += block
            check_length(len(content), member.name, rules)
    try:
        if member.suffix != ".json":
            return content.decode()
        check_json(content, member.name, rules)
        return json.loads(content.decode(), strict=False)
    except UnicodeDecodeError:
        raise wrong_encoding(rules.encoding) from None
    except (ValueError, RecursionError):
        raise BrokenInput(f"{member.shown_basename} is not valid JSON") from None


def _members(archive: File, on_read: OnRead) -> Generator[File | None, None, None]:
    """Each file, and None for each that is hidden or a link."""
    closed = False

    class Header(tarfile.TarInfo):
        """`tarfile` takes a damaged or missing header for the end of the archive."""

        @classmethod
        def frombuf(cls, buf: bytes | bytearray, encoding: str | None, errors: str) -> Self:
            nonlocal closed
            was_closed, closed = closed, buf == bytes(tarfile.BLOCKSIZE)
            try:
                return super().frombuf(buf, encoding or "utf-8", errors)
            except tarfile.HeaderError:
                if closed or (was_closed and not any(buf)):
                    raise
                raise _damaged() from None

    with utf8_blocks(archive, "utf-8", on_read) as blocks, _tar_errors():
        stream = as_stream(blocks)
        # Archives that were joined with `cat` have blocks of zeros between them.
        options = {"tarinfo": Header, "ignore_zeros": True, "encoding": "utf-8"}
        with tarfile.open(fileobj=stream, mode="r|*", **options) as tar:  # type: ignore[call-overload]
            while entry := tar.next():
                tar.members.clear()  # which would grow with the archive
                parts = [name for name in entry.name.split("/") if name not in (".", "..")]
                if entry.isfile() and not any(map(folders.is_hidden, parts)):
                    yield _member(archive, "/".join(parts), entry.size, tar.extractfile(entry))
                elif not entry.isdir():
                    yield None


def _member(archive: File, path: str, size: int, content: IO[bytes]) -> File:
    def blocks() -> Iterator[bytes]:
        with _tar_errors():
            yield from iter(partial(content.read, BLOCK_BYTES), b"")

    name = f"{archive.name}/{path.encode(errors='replace').decode()}"
    file = File(path, name, size, None, named=False, opener=lambda: as_stream(blocks()))
    return folders.with_format(file, None)


def _damaged() -> BrokenInput:
    return BrokenInput("the tar archive is cut off or damaged", "Fetch it again")


@contextmanager
def _tar_errors() -> Iterator[None]:
    try:
        yield
    except tarfile.TarError:
        raise _damaged() from None
