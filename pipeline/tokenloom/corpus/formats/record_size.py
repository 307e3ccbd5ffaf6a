"""Refuse a record that is too large to parse, before parsing it.

A record past a fixed limit is broken input. One that is only past the run's `memory` stops the run
even with `on_error=skip`, so that the bound never changes what is read.
"""

import re

import numpy as np

from tokenloom.corpus.batches import MAX_RECORD_BYTES
from tokenloom.corpus.faults import BrokenInput, record_too_long
from tokenloom.corpus.rules import Rules
from tokenloom.errors import UserError
from tokenloom.runtime.budget import MB, format_size

MAX_VALUES = 10_000_000
LARGE_BYTES = 2 * MB
"""No record under this size needs a check."""

_IDLE_BYTES = 300 * MB
_LEAST_ROOM = 50 * MB
_COPIES = 5
"""A record is in memory as read, decoded, parsed, encoded and gathered."""
_WIDE_COPIES = 11
"""Python gives every character of a string four bytes if one needs them."""
_WIDE = re.compile(rb"[\xf0-\xf4]|\\u[dD][89abAB]")
_VALUE_BYTES = 60


def longest_record(rules: Rules) -> int:
    """The most bytes to take in before a check."""
    return MAX_RECORD_BYTES if rules.memory is None else _room(rules.memory) // _COPIES


def check_length(size: int, name: str, rules: Rules, copies: int = _COPIES) -> None:
    if size > MAX_RECORD_BYTES:
        raise record_too_long()
    _check_memory(size * copies, name, rules)


def check_json(record: bytes | bytearray, name: str, rules: Rules) -> None:
    if len(record) < LARGE_BYTES:
        return
    wide = rules.memory is not None and _WIDE.search(record)
    need = len(record) * (_WIDE_COPIES if wide else _COPIES)
    _check_memory(need, name, rules)
    if (values := _count_values(record)) > MAX_VALUES:
        cause = f"a record is over the limit of {MAX_VALUES:,} values"
        raise BrokenInput(cause, "Split it, check corpus.format")
    _check_memory(need + values * _VALUE_BYTES, name, rules)


def _room(memory: int) -> int:
    """Half of what is free, since another worker may meet such a record at the same time."""
    return max((memory - _IDLE_BYTES) // 2, _LEAST_ROOM)


def _check_memory(need: int, name: str, rules: Rules) -> None:
    if rules.memory is not None and need > _room(rules.memory):
        raise UserError(
            f"{name} has a record that is too large to parse within "
            f"memory={format_size(rules.memory)}. Raise memory, or split the record."
        )


def _count_values(record: bytes | bytearray) -> int:
    """The commas and opening brackets outside strings, until they pass the limit."""
    values, quotes, rest = 0, 0, b""
    for start in range(0, len(record), MB):
        block = (rest + record[start : start + MB]).replace(b"\\\\", b"").replace(b'\\"', b"")
        rest = b"\\" if block.endswith(b"\\") else b""
        codes = np.frombuffer(block, np.uint8)
        marks = np.flatnonzero((codes == ord(",")) | (codes == ord("{")) | (codes == ord("[")))
        quoted = np.flatnonzero(codes == ord('"'))
        values += int(np.count_nonzero((quoted.searchsorted(marks) + quotes) % 2 == 0))
        quotes += len(quoted)
        if values > MAX_VALUES:
            break
    return values
