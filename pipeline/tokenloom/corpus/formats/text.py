"""Text and source code: a file is one document, exactly as written."""

import re
from collections.abc import Iterator
from itertools import chain

from tokenloom.corpus.batches import Pieces
from tokenloom.corpus.faults import Broken, Faults, wrong_encoding
from tokenloom.corpus.files import File
from tokenloom.corpus.folders import is_text_by_name
from tokenloom.corpus.rules import Rules
from tokenloom.corpus.splitting import split_document

_SNIFFED_BYTES = 8000  # Git's test for a binary file: a NUL among so many bytes.
_JSON_LINES = re.compile(rb'\{ ?"[^\n]*\}\r?\n\{ ?"')
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_text(
    blocks: Iterator[bytes], file: File, rules: Rules, group: str, faults: Faults
) -> Iterator[Pieces]:
    head = next(blocks)
    if head.startswith(_LFS_POINTER):
        raise Broken("it is a Git LFS pointer, not the file", "Run git lfs pull")
    if b"\0" in head[:_SNIFFED_BYTES]:
        if file.named or is_text_by_name(file):
            cause = f"it holds NUL bytes, so it is binary or not {rules.encoding}"
            raise Broken(cause, "Set corpus.encoding (as utf-16) or corpus.format")
        faults.tally.files -= 1
        faults.tally.ignored_files += 1
        return
    faults.tally.json_as_text += bool(_JSON_LINES.match(head))
    yield Pieces(_valid_pieces(chain([head], blocks), rules, faults), group)


def _valid_pieces(blocks: Iterator[bytes], rules: Rules, faults: Faults) -> Iterator[bytes]:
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
    except Broken as fault:
        # The consumer drives this generator, so the fault would bypass the file's own handler.
        faults.report(fault)
