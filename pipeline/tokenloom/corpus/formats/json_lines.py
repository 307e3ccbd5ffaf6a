"""JSON Lines. Python's parser is the one that takes `NaN` and half a surrogate pair."""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from tokenloom.corpus.faults import Broken, Faults, record_too_long, wrong_encoding
from tokenloom.corpus.files import File
from tokenloom.corpus.limits import BLOCK_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.streams import Progress, StoredFile, read_blocks

_REMEDY = "Repair the line, set corpus.format=json if records span lines"
DECODER = json.JSONDecoder(strict=False)  # People leave raw tabs in strings.


def not_json(error: Exception, remedy: str = "Repair it") -> Broken:
    if isinstance(error, json.JSONDecodeError):
        detail = error.msg.removesuffix(" at").removesuffix(" starting")
    else:
        detail = (
            "nested too deeply" if isinstance(error, RecursionError) else "a number is too long"
        )
    return Broken(f"not valid JSON ({detail})", remedy)


def read_json_lines(
    stream: io.BufferedReader, encoding: str, faults: Faults
) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), b""), 1):
        if len(line) > MAX_RECORD_BYTES:
            faults.report(record_too_long(), number)
            while line and not line.endswith(b"\n"):
                line = stream.readline(BLOCK_BYTES)
            continue
        try:
            # Files that were joined with `cat` keep their byte order marks.
            row = DECODER.decode(line.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            faults.report(wrong_encoding(encoding), number)
        except (ValueError, RecursionError) as error:
            if line.removeprefix("\ufeff".encode()).strip():
                utf16 = b"\0" in line[:2] and b"{" in line[:2]
                faults.report(
                    wrong_encoding(encoding) if utf16 else not_json(error, _REMEDY), number
                )
        else:
            yield number, row


def lines_starting_in(file: File, span: range, progress: Progress) -> Iterator[bytes]:
    """Blocks that hold exactly the lines whose first byte is in `span`."""
    with StoredFile(file, progress) as stored:
        position = _line_start(stored, span.start)
        stop = _line_start(stored, span.stop)
        stored.seek(position)
        while position < stop and (block := stored.read(min(BLOCK_BYTES, stop - position))):
            position += len(block)
            yield block


def count_lines_before(file: File, offset: int) -> int:
    """How many lines start before `offset`."""
    lines, left = min(offset, 1), offset - 1
    with StoredFile(file, lambda _: None) as stored:
        while left > 0 and (block := stored.read(min(BLOCK_BYTES, left))):
            lines += block.count(b"\n")
            left -= len(block)
    return lines


def _line_start(stored: StoredFile, offset: int) -> int:
    """Where the first line at or after `offset` starts, or the file ends."""
    if offset == 0:
        return 0
    position = stored.seek(offset - 1)
    for block in read_blocks(stored):
        if (end := block.find(b"\n")) >= 0:
            return position + end + 1
        position += len(block)
    return position
