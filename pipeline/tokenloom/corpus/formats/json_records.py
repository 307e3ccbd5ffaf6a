"""JSON Lines, and `.json` files streamed as an array's elements or as values in a row.

Python's parser is used because it takes `NaN` and half a surrogate pair.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise, starmap

from tokenloom.corpus import files
from tokenloom.corpus.batches import BLOCK_BYTES, MAX_RECORD_BYTES, PART_BYTES
from tokenloom.corpus.faults import BrokenInput, FaultHandler, record_too_long, wrong_encoding
from tokenloom.corpus.formats.keyed_json import is_keyed_by_id
from tokenloom.corpus.formats.record_size import LARGE_BYTES, check_json, longest_record
from tokenloom.corpus.rules import Rules

_NumberedRows = Iterator[tuple[int, object]]

_REMEDY = "Repair the line, set corpus.format=json if records span lines"
_DECODER = json.JSONDecoder(strict=False)  # People leave raw tabs in strings.

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_TOKEN = 16
"""An error this near to the end of the window may be only a literal or an escape cut in two."""


def read_jsonl(
    part: files.FileSlice, rules: Rules, faults: FaultHandler, on_read: files.OnRead
) -> _NumberedRows:
    if part.span is not None:
        lines = _lines_starting_in(part.file, part.span, on_read)
        yield from _parse_lines(files.as_stream(lines), rules, faults)
        return
    with files.utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        yield from _parse_lines(files.as_stream(blocks), rules, faults)


def divide_jsonl(file: files.File, size: int, rules: Rules) -> list[files.FileSlice]:
    """Divide a file into even ranges of bytes. A line belongs to the range in which it starts."""
    count = size // PART_BYTES
    if count < 2 or rules.encoding != "utf-8":
        return []
    edges = [size * index // count for index in range(count + 1)]
    return [
        files.FileSlice(
            file, len(span), len(span), span, "bytes", partial(_lines_before, file, span[0])
        )
        for span in starmap(range, pairwise(edges))
    ]


def read_json(
    part: files.FileSlice, rules: Rules, faults: FaultHandler, on_read: files.OnRead
) -> _NumberedRows:
    with files.utf8_blocks(part.file, rules.encoding, on_read) as blocks:
        head = [next(blocks)]
        if is_keyed_by_id(head, blocks, rules):
            yield from _values(_Window(chain(head, blocks), rules, faults.name), faults)
            return
        stream = files.as_stream(chain(head, blocks))
        first = stream.readline(_longest(rules)) if stream.peek().startswith(b"{") else b""
        whole = chain([first], files.read_blocks(stream))
        # Much JSON Lines is named .json, and by line a broken record needn't cost the rest.
        if first.rstrip().endswith(b"}") and _is_json(first, faults.name, rules):
            yield from _parse_lines(files.as_stream(whole), rules, faults)
        else:
            yield from _records(_Window(whole, rules, faults.name), faults)


def _longest(rules: Rules) -> int:
    return min(MAX_RECORD_BYTES, longest_record(rules))


def _not_json(error: Exception, remedy: str = "Repair it") -> BrokenInput:
    if isinstance(error, json.JSONDecodeError):
        detail = error.msg.removesuffix(" at").removesuffix(" starting")
    else:
        detail = (
            "nested too deeply" if isinstance(error, RecursionError) else "a number is too long"
        )
    return BrokenInput(f"not valid JSON ({detail})", remedy)


def _parse_lines(stream: io.BufferedReader, rules: Rules, faults: FaultHandler) -> _NumberedRows:
    encoding = rules.encoding
    for number, line in enumerate(iter(partial(stream.readline, _longest(rules) + 1), b""), 1):
        if len(line) > MAX_RECORD_BYTES:
            faults.report(record_too_long(), number)
            while line and not line.endswith(b"\n"):
                line = stream.readline(BLOCK_BYTES)
            continue
        try:
            if len(line) >= LARGE_BYTES:
                check_json(line, faults.name, rules)
            # Files that were joined with `cat` keep their byte order marks.
            row = _DECODER.decode(line.decode().removeprefix("\ufeff"))
        except BrokenInput as fault:
            faults.report(fault, number)
        except UnicodeDecodeError:
            faults.report(wrong_encoding(encoding), number)
        except (ValueError, RecursionError) as error:
            if line.removeprefix("\ufeff".encode()).strip():
                utf16 = b"\0" in line[:2] and b"{" in line[:2]
                faults.report(
                    wrong_encoding(encoding) if utf16 else _not_json(error, _REMEDY), number
                )
        else:
            yield number, row


def _lines_starting_in(file: files.File, span: range, on_read: files.OnRead) -> Iterator[bytes]:
    """Blocks that hold exactly the lines whose first byte is in `span`."""
    with files.StoredFile(file, on_read) as stored:
        position, stop = _line_start(stored, span.start), _line_start(stored, span.stop)
        stored.seek(position)
        while position < stop and (block := stored.read(min(BLOCK_BYTES, stop - position))):
            position += len(block)
            yield block


def _lines_before(file: files.File, offset: int) -> int:
    """How many lines start before `offset`, given that another one starts after it."""
    blocks = _lines_starting_in(file, range(offset), lambda _: None)
    return sum(block.count(b"\n") for block in blocks)


def _line_start(stored: files.StoredFile, offset: int) -> int:
    """Where the first line at or after `offset` starts, or the file ends."""
    if offset == 0:
        return 0
    position = stored.seek(offset - 1)
    for block in files.read_blocks(stored):
        if (end := block.find(b"\n")) >= 0:
            return position + end + 1
        position += len(block)
    return position


def _is_json(line: bytes, name: str, rules: Rules) -> bool:
    try:
        check_json(line, name, rules)
        _DECODER.decode(line.decode(errors="replace"))
    except BrokenInput:  # which reading by line reports
        return True
    except (ValueError, RecursionError):
        return False
    return True


class _Window:
    """The unread text, extended when a value reaches past its end."""

    def __init__(self, blocks: Iterator[bytes], rules: Rules, name: str) -> None:
        self._texts = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
        self._rules, self._name, self._encoding = rules, name, rules.encoding
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The next character that isn't white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self, faults: FaultHandler) -> _NumberedRows:
        """The next value with its line, unless its bytes are invalid and it is skipped."""
        self.peek()
        line = self.line
        value, end = self._decode()
        if (invalid := files.first_invalid(self._text[self._at : end])) is not None:
            faults.report(wrong_encoding(self._encoding), self._line_of(self._at + invalid))
        else:
            yield line, value
        self._move_to(end)

    def _decode(self) -> tuple[object, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or self._near_end(error.pos)
                if not (cut and self._extend()):
                    unreadable = self._text[error.pos : error.pos + 1]
                    recode = unreadable == "\0" or files.first_invalid(unreadable) is not None
                    fault = wrong_encoding(self._encoding) if recode else _not_json(error)
                    raise self._fatal(fault, error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._fatal(_not_json(error), self._at) from None
            else:
                if not (self._near_end(end) and self._extend()):
                    return value, end

    def _fatal(self, fault: BrokenInput, position: int) -> BrokenInput:
        cause = f"{fault.cause}, so the rest of the file can't be read"
        return BrokenInput(cause, fault.remedy, self._line_of(position))

    def _near_end(self, position: int) -> bool:
        return len(self._text) - position < _LONGEST_TOKEN

    def _extend(self) -> bool:
        """Double what is unread, so that parsing a long value again and again stays linear."""
        unread = len(self._text) - self._at
        if unread > MAX_RECORD_BYTES:
            raise record_too_long(self.line)
        if unread >= LARGE_BYTES:
            start = self._text[self._at :].encode(errors="surrogateescape")
            check_json(start, self._name, self._rules)
        wanted = max(min(max(unread, BLOCK_BYTES), _longest(self._rules) + 1 - unread), 1)
        added = []
        while wanted > 0 and (text := next(self._texts, "")):
            added.append(text)
            wanted -= len(text)
        if added:
            self._text, self._at = "".join([self._text[self._at :], *added]), 0
        return bool(added)

    def _line_of(self, position: int) -> int:
        return self.line + self._text.count("\n", self._at, position)

    def _move_to(self, position: int) -> None:
        self.line, self._at = self._line_of(position), position


def _records(window: _Window, faults: FaultHandler) -> _NumberedRows:
    while window.peek():
        if not window.take("["):
            yield from window.value(faults)
            continue
        while window.peek() not in ("]", ""):
            yield from window.value(faults)
            if not window.take(","):
                break
        if not window.take("]"):
            cause = "a comma is missing" if window.peek() else "the file ends inside an array"
            raise BrokenInput(f"not valid JSON ({cause})", line=window.line)


def _values(window: _Window, faults: FaultHandler) -> _NumberedRows:
    """The values of an object that is keyed by id, one at a time."""
    while window.take("{"):
        while window.peek() == '"':
            list(window.value(faults))
            if not window.take(":"):
                raise BrokenInput("not valid JSON (a colon is missing)", line=window.line)
            yield from window.value(faults)
            if not window.take(","):
                break
        if not window.take("}"):
            cause = "a comma is missing" if window.peek() else "the file ends inside an object"
            raise BrokenInput(f"not valid JSON ({cause})", line=window.line)
    yield from _records(window, faults)
