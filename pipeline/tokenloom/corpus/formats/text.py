"""Text and source code: a file is one document, exactly as written."""

import re
from collections.abc import Iterator
from itertools import chain

from tokenloom.corpus.batches import StreamedDocument
from tokenloom.corpus.documents import split_document
from tokenloom.corpus.faults import BrokenInput, FaultHandler, wrong_encoding
from tokenloom.corpus.files import FileSlice, OnRead, utf8_blocks
from tokenloom.corpus.folders import TEXT_ENDINGS
from tokenloom.corpus.rules import Rules

_SNIFFED_BYTES = 8000  # Git's test for a binary file: a NUL among this many bytes.
_JSON_LINES = re.compile(rb'\{ ?"[^\n]*\}\r?\n\{ ?"')
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_text(
    part: FileSlice, rules: Rules, faults: FaultHandler, on_read: OnRead
) -> Iterator[StreamedDocument]:
    file = part.file
    with utf8_blocks(file, rules.encoding, on_read) as blocks:
        head = next(blocks)
        if head.startswith(_LFS_POINTER):
            raise BrokenInput("it is a Git LFS pointer, not the file", "Run git lfs pull")
        if b"\0" in head[:_SNIFFED_BYTES]:
            if file.named or file.suffix in TEXT_ENDINGS:
                cause = f"it holds NUL bytes, so it is binary or not {rules.encoding}"
                raise BrokenInput(cause, "Set corpus.encoding (as utf-16) or corpus.format")
            faults.tally.files -= 1
            faults.tally.ignored_files += 1
            return
        faults.tally.json_as_text += bool(_JSON_LINES.match(head))
        pieces = _valid_pieces(chain([head], blocks), rules, faults)
        yield StreamedDocument(pieces, rules.group_of(file))


def _valid_pieces(blocks: Iterator[bytes], rules: Rules, faults: FaultHandler) -> Iterator[bytes]:
    line = 1
    try:
        for piece in split_document(blocks, rules):
            try:
                piece.decode()
            except UnicodeDecodeError as error:
                bad_line = line + piece.count(b"\n", 0, error.start)
                faults.report(wrong_encoding(rules.encoding), bad_line)
            else:
                yield piece
            line += piece.count(b"\n")
    except BrokenInput as fault:
        # The consumer drives this generator, so the fault would bypass the file's own handler.
        faults.report(fault)
