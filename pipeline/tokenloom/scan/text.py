"""The form in which kernels hold a text, and the machine operations that they read it with.

A text is a uint8 array: pieces of UTF-8, each followed by SEPARATOR, then PADDING more separators
so that kernels can read ahead. A separator stands for an *event*: the end of a document, or an
added token. A BOUNDARY is a cut that stands for nothing. No pre-token spans either.

The machine operations work only inside kernels, and check no bounds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

from tokenloom.runtime.kernels import inline, kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

SEPARATOR, BOUNDARY = 0xFF, 0xFE  # never part of UTF-8
DOCUMENT_END = -1
PADDING = 128
MAX_CHARACTER_BYTES = 4
SEPARATOR_POINT = 0x110000  # what both decode to: the first number after Unicode
POINTS = SEPARATOR_POINT + 1  # the length of a table by code point
_Intrinsic = tuple[Signature, Callable[..., object]]  # its types, and what emits its code

MASK_BYTES = 64
BLOCK = 32
_INT8, _INT32, _INT64, _INT128 = map(ir.IntType, (8, 32, 64, 128))


class Text(NamedTuple):
    data: Bytes
    events: NDArray[np.int32]
    """For each separator, DOCUMENT_END or the id of an added token."""


@inline
def decode(text: np.ndarray, at: int) -> tuple[int, int]:
    """The code point that starts at `text[at]`, and its size in bytes."""
    lead: Any = np.int64(text[at])
    if lead < 0x80:
        return lead, 1
    tail = text[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | tail, 2
    tail = tail << 6 | text[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | tail, 3
    point = (lead & 0x0F) << 18 | tail << 6 | text[at + 3] & 0x3F
    if point < SEPARATOR_POINT:
        return point, 4
    return SEPARATOR_POINT, 1


@inline
def encode(text: np.ndarray, at: int, point: int) -> int:
    """Write a code point at `text[at]`, and return where it ends."""
    if point < 0x80:
        text[at] = point
        return at + 1
    size = 2 + (point >= 0x800) + (point >= 0x10000)
    for tail in range(size - 1, 0, -1):
        text[at + tail] = 0x80 | point & 0x3F
        point >>= 6
    text[at] = 0xFF00 >> size | point
    return at + size


def join_pieces(data: Bytes, offsets: Integers) -> Bytes:
    """The text whose pieces are `data[offsets[k] : offsets[k + 1]]`."""
    text = np.empty(offsets[-1] - offsets[0] + len(offsets) - 1 + PADDING, np.uint8)
    text[-PADDING:] = SEPARATOR
    # Numba would compile once more for each mix of writable and read-only arguments.
    data, offsets = data.view(), offsets.view()
    data.flags.writeable = offsets.flags.writeable = False
    _join(data, offsets, text)
    return text


@kernel
def _join(data: Bytes, offsets: Integers, text: Bytes) -> None:
    at = 0
    for piece in range(len(offsets) - 1):
        size = offsets[piece + 1] - offsets[piece]
        move_bytes(pointer(text), at, pointer(data), offsets[piece], size)
        text[at + size] = SEPARATOR
        at += size + 1


@intrinsic
def pointer(_context: object, array: types.Array) -> _Intrinsic:
    """The start of a contiguous array, to be indexed without a test for negative indices.

    A pointer doesn't keep its array alive, so take it only of a kernel's own arguments.
    """

    def emit(context: BaseContext, builder: IRBuilder, _: object, values: list[Value]) -> Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def local_integers(_context: object, size: types.IntegerLiteral) -> _Intrinsic:
    """A pointer to a constant number of integers, which the compiler may keep in registers."""

    def emit(builder: IRBuilder, _size: Value) -> Value:
        array = cgutils.alloca_once(builder, ir.ArrayType(_INT64, size.literal_value))
        return builder.bitcast(array, _INT64.as_pointer())

    return _typed(types.CPointer(types.int64)(size), emit)


@intrinsic
def load8(_context: object, base: Type, index: Type) -> _Intrinsic:
    """The eight bytes from `base[index]` on, as a little-endian integer."""

    def emit(builder: IRBuilder, base: Value, index: Value) -> Value:
        return builder.load(_address(builder, base, index, _INT64), align=1)

    return _typed(types.int64(base, types.int64), emit)


@intrinsic
def store8(_context: object, base: Type, index: Type, value: Type) -> _Intrinsic:
    """The reverse of `load8`."""

    def emit(builder: IRBuilder, base: Value, index: Value, value: Value) -> None:
        builder.store(value, _address(builder, base, index, _INT64), align=1)

    return _typed(types.void(base, types.int64, types.int64), emit)


@intrinsic
def move_bytes(_: object, into: Type, to: Type, source: Type, at: Type, size: Type) -> _Intrinsic:
    """`into[to : to + size] = source[at : at + size]`. They may overlap."""

    def emit(builder: IRBuilder, *values: Value) -> None:
        into = _address(builder, values[0], values[1], _INT8)
        out_of = _address(builder, values[2], values[3], _INT8)
        copy = builder.module.declare_intrinsic("llvm.memmove", [into.type, out_of.type, _INT64])
        builder.call(copy, [into, out_of, values[4], ir.IntType(1)(0)])

    return _typed(types.void(into, types.int64, source, types.int64, types.int64), emit)


@intrinsic
def bytes_between(_context: object, base: Type, index: Type, least: Type, most: Type) -> _Intrinsic:
    """A mask whose bit k says `least <= base[index + k] <= most`, for MASK_BYTES bytes."""

    def emit(builder: IRBuilder, base: Value, index: Value, least: Value, most: Value) -> Value:
        vector = ir.VectorType(_INT8, MASK_BYTES)
        values = builder.load(_address(builder, base, index, vector), align=1)
        above = builder.icmp_unsigned(">=", values, _spread(builder, least, vector))
        below = builder.icmp_unsigned("<=", values, _spread(builder, most, vector))
        return builder.bitcast(builder.and_(above, below), _INT64)

    return _typed(types.uint64(base, types.int64, types.uint8, types.uint8), emit)


@intrinsic
def least_of_block(_context: object, base: Type, index: Type) -> _Intrinsic:
    """The least of the BLOCK 32-bit integers from `base[index]` on."""

    def emit(builder: IRBuilder, base: Value, index: Value) -> Value:
        vector = ir.VectorType(_INT32, BLOCK)
        name, kind = f"llvm.vector.reduce.smin.v{BLOCK}i32", ir.FunctionType(_INT32, [vector])
        values = builder.load(_address(builder, base, index, vector), align=1)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [values])

    return _typed(types.int32(base, types.int64), emit)


@intrinsic
def find_in_block(_context: object, base: Type, index: Type, wanted: Type) -> _Intrinsic:
    """The first k under BLOCK for which `base[index + k] == wanted`, of 32-bit integers."""

    def emit(builder: IRBuilder, base: Value, index: Value, wanted: Value) -> Value:
        vector = ir.VectorType(_INT32, BLOCK)
        values = builder.load(_address(builder, base, index, vector), align=1)
        equal = builder.icmp_signed("==", values, _spread(builder, wanted, vector))
        mask = builder.zext(builder.bitcast(equal, ir.IntType(BLOCK)), _INT64)
        return builder.cttz(mask, ir.IntType(1)(0))

    return _typed(types.int64(base, types.int64, types.int32), emit)


@intrinsic
def copy_block(
    _: object, into: Type, to: Type, source: Type, at: Type, size: Type, filler: Type, step: Type
) -> _Intrinsic:
    """Write BLOCK 32-bit integers: `source[at + k] + k * step` for k < `size`, then `filler`."""

    def emit(builder: IRBuilder, *values: Value) -> None:
        vector = ir.VectorType(_INT32, BLOCK)
        size, filler, step = (_spread(builder, value, vector) for value in values[4:])
        places = vector(list(range(BLOCK)))
        read = builder.load(_address(builder, values[2], values[3], vector), align=1)
        stepped = builder.add(read, builder.mul(places, step))
        chosen = builder.select(builder.icmp_signed("<", places, size), stepped, filler)
        builder.store(chosen, _address(builder, values[0], values[1], vector), align=1)

    numbers = (types.int32,) * 3
    return _typed(types.void(into, types.int64, source, types.int64, *numbers), emit)


@intrinsic
def highest_bit(_context: object, mask: Type) -> _Intrinsic:
    """The index of the highest bit that is set, or -1."""

    def emit(builder: IRBuilder, mask: Value) -> Value:
        return builder.sub(_INT64(63), builder.ctlz(mask, ir.IntType(1)(0)))

    return _typed(types.int64(types.uint64), emit)


@intrinsic
def lowest_bit(_context: object, mask: Type) -> _Intrinsic:
    """The index of the lowest bit that is set, or 64."""
    return _typed(types.int64(types.uint64), lambda builder, m: builder.cttz(m, ir.IntType(1)(0)))


@intrinsic
def without_lowest_bit(_context: object, mask: Type) -> _Intrinsic:
    signature = types.uint64(types.uint64)
    return _typed(signature, lambda builder, m: builder.and_(m, builder.sub(m, _INT64(1))))


@intrinsic
def count_bits(_context: object, mask: Type) -> _Intrinsic:
    return _typed(types.int64(types.uint64), IRBuilder.ctpop)


@intrinsic
def folded_product(_context: object, left: Type, right: Type) -> _Intrinsic:
    """The two halves of the 128-bit product, xored: every bit depends on all of the input."""

    def emit(builder: IRBuilder, *factors: Value) -> Value:
        product = builder.mul(*(builder.zext(factor, _INT128) for factor in factors))
        return builder.trunc(builder.xor(product, builder.lshr(product, _INT128(64))), _INT64)

    return _typed(types.int64(types.int64, types.int64), emit)


def _typed(signature: Signature, emit: Callable[..., object]) -> _Intrinsic:
    """Pair a signature with `emit(builder, *arguments)`, in the form that Numba calls."""
    return signature, lambda _context, builder, _signature, arguments: emit(builder, *arguments)


def _address(builder: IRBuilder, base: Value, index: Value, of: ir.Type) -> Value:
    return builder.bitcast(builder.gep(base, [index]), of.as_pointer())


def _spread(builder: IRBuilder, value: Value, vector: ir.VectorType) -> Value:
    first = builder.insert_element(vector(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))
