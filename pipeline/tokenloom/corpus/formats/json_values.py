"""`.json` files, streamed: the elements of an array, or values one after another."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tokenloom.corpus.faults import Broken, Faults, record_too_long, wrong_encoding
from tokenloom.corpus.formats.json_lines import DECODER, not_json, read_json_lines
from tokenloom.corpus.limits import BLOCK_BYTES, MAX_RECORD_BYTES
from tokenloom.corpus.streams import as_stream, first_invalid, read_blocks

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_TOKEN = 16
"""An error this near to the end of the window may be only a literal or an escape cut in two."""


def read_json(blocks: Iterator[bytes], encoding: str, faults: Faults) -> Iterator[tuple[int, Any]]:
    stream = as_stream(blocks)
    first = stream.readline(MAX_RECORD_BYTES) if stream.peek().startswith(b"{") else b""
    blocks = chain([first], read_blocks(stream))
    # Much JSON Lines is named .json, and by line a broken record needn't cost the rest.
    if first.rstrip().endswith(b"}") and _is_json(first):
        return read_json_lines(as_stream(blocks), encoding, faults)
    return _records(_Window(blocks, encoding), faults)


def _is_json(line: bytes) -> bool:
    try:
        DECODER.decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


class _Window:
    """The unread text, extended when a value reaches past its end."""

    def __init__(self, blocks: Iterator[bytes], encoding: str) -> None:
        self._texts = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
        self._encoding = encoding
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

    def value(self, faults: Faults) -> Iterator[tuple[int, Any]]:
        """The next value with its line, unless its bytes are invalid and it is skipped."""
        self.peek()
        line = self.line
        value, end = self._decode()
        if (invalid := first_invalid(self._text[self._at : end])) is not None:
            faults.report(wrong_encoding(self._encoding), self._line_of(self._at + invalid))
        else:
            yield line, value
        self._move_to(end)

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or self._near_end(error.pos)
                if not (cut and self._extend()):
                    unreadable = self._text[error.pos : error.pos + 1]
                    recode = unreadable == "\0" or first_invalid(unreadable) is not None
                    fault = wrong_encoding(self._encoding) if recode else not_json(error)
                    raise self._fatal(fault, error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._fatal(not_json(error), self._at) from None
            else:
                if not (self._near_end(end) and self._extend()):
                    return value, end

    def _fatal(self, fault: Broken, position: int) -> Broken:
        cause = f"{fault.cause}, so the rest of the file can't be read"
        return Broken(cause, fault.remedy, self._line_of(position))

    def _near_end(self, position: int) -> bool:
        return len(self._text) - position < _LONGEST_TOKEN

    def _extend(self) -> bool:
        """Double what is unread, so that parsing a long value again and again stays linear."""
        unread = len(self._text) - self._at
        if unread > MAX_RECORD_BYTES:
            raise record_too_long(self.line)
        wanted = min(max(unread, BLOCK_BYTES), MAX_RECORD_BYTES + 1 - unread)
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


def _records(window: _Window, faults: Faults) -> Iterator[tuple[int, Any]]:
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
            raise Broken(f"not valid JSON ({cause})", line=window.line)
