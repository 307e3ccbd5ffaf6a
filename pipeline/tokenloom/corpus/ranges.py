"""Read parts of a remote file in few, large requests, when those parts are known beforehand."""

import io
from bisect import bisect_right
from collections.abc import Iterable

from tokenloom.corpus.files import StoredFile
from tokenloom.runtime.budget import MB

_GAP_BYTES = MB
"""Downloading this much for nothing takes about as long as one more request."""
_FIRST_BYTES = MB
_GROWTH = 4


class RangedFile(io.RawIOBase):
    """Fetches the expected ranges that follow a read together with it.

    Requests grow from small to `most` bytes, so a reader that stops early has wasted little.
    """

    def __init__(self, stored: StoredFile) -> None:
        self._stored = stored
        self._size = stored.seek(0, io.SEEK_END)
        self._position = 0
        self._fetched: dict[int, bytes] = {}  # by where they start, the last used last
        self._runs: list[tuple[int, int]] = []
        self._next = self._most = self._held = _FIRST_BYTES
        if self._size <= _FIRST_BYTES:
            self._fetch(0, self._size)

    def expect(self, ranges: Iterable[range], *, most: int, streams: int) -> None:
        """Say what will be read, in how many `streams` at a time."""
        self._runs, self._most, self._held = [], max(most // streams, _FIRST_BYTES), 2 * most
        self._held = max(self._held, 2 * streams * self._most)
        for each in sorted(ranges, key=lambda each: each.start):
            joins = self._runs and each.start - self._runs[-1][1] <= _GAP_BYTES
            self._runs.append((self._runs.pop()[0] if joins else each.start, each.stop))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        pieces = []
        while (at := self._position) < end:
            held = (start for start, data in self._fetched.items() if 0 <= at - start < len(data))
            if (start := next(held, None)) is None:
                start = self._fetch(at, max(end, self._end_of_request(at)))
            data = self._fetched[start] = self._fetched.pop(start)
            pieces.append(data[at - start : end - start])
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def _end_of_request(self, start: int) -> int:
        index = bisect_right(self._runs, (start, self._size)) - 1
        if index < 0 or self._runs[index][1] <= start:
            return start
        size, self._next = self._next, min(self._next * _GROWTH, self._most)
        return min(start + size, self._runs[index][1], self._size)

    def _fetch(self, start: int, end: int) -> int:
        while self._fetched and sum(map(len, self._fetched.values())) + end - start > self._held:
            del self._fetched[next(iter(self._fetched))]
        self._stored.seek(start)
        self._fetched[start] = self._stored.read(end - start)
        if len(self._fetched[start]) < end - start:
            raise OSError("it ends early")
        return start
