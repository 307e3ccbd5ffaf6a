"""Machine operations that Numba lacks. They work only inside kernels, and check no bounds."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

_Values = Sequence[ir.Value]
_Intrinsic = tuple[Signature, Callable[..., object]]  # its types, and what emits its code

MASK_BYTES = 64
_INT8, _INT32, _INT64, _INT128 = map(ir.IntType, (8, 32, 64, 128))


def _address(builder: IRBuilder, base: ir.Value, index: ir.Value, of: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(base, [index]), of.as_pointer())


@intrinsic
def pointer(_context: object, array: types.Array) -> _Intrinsic:
    """The start of a contiguous array, to be indexed without a test for negative indices.

    A pointer doesn't keep its array alive, so take it only of a kernel's own arguments.
    """

    def emit(
        context: BaseContext, builder: IRBuilder, _signature: object, values: _Values
    ) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def local_integers(_context: object, size: types.IntegerLiteral) -> _Intrinsic:
    """A pointer to a constant number of integers, which the compiler may keep in registers."""

    def emit(
        _context: object, builder: IRBuilder, _signature: object, _values: _Values
    ) -> ir.Value:
        array = cgutils.alloca_once(builder, ir.ArrayType(_INT64, size.literal_value))
        return builder.bitcast(array, _INT64.as_pointer())

    return types.CPointer(types.int64)(size), emit


@intrinsic
def load8(_context: object, base: Type, index: Type) -> _Intrinsic:
    """The eight bytes from `base[index]` on, as a little-endian integer."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        return builder.load(_address(builder, values[0], values[1], _INT64), align=1)

    return types.int64(base, types.int64), emit


@intrinsic
def store8(_context: object, base: Type, index: Type, value: Type) -> _Intrinsic:
    """The reverse of `load8`."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> None:
        builder.store(values[2], _address(builder, values[0], values[1], _INT64), align=1)

    return types.void(base, types.int64, types.int64), emit


@intrinsic
def copy_bytes(
    _context: object, target: Type, to: Type, source: Type, start: Type, size: Type
) -> _Intrinsic:
    """`target[to : to + size] = source[start : start + size]`, where they don't overlap."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> None:
        into = _address(builder, values[0], values[1], _INT8)
        out_of = _address(builder, values[2], values[3], _INT8)
        copy = builder.module.declare_intrinsic("llvm.memcpy", [into.type, out_of.type, _INT64])
        builder.call(copy, [into, out_of, values[4], ir.IntType(1)(0)])

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def bytes_between(_context: object, base: Type, index: Type, least: Type, most: Type) -> _Intrinsic:
    """A mask whose bit k says `least <= base[index + k] <= most`, for MASK_BYTES bytes."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        vector = ir.VectorType(_INT8, MASK_BYTES)

        def spread(value: ir.Value) -> ir.Value:
            first = builder.insert_element(vector(None), value, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, MASK_BYTES)(None))

        loaded = builder.load(_address(builder, values[0], values[1], vector), align=1)
        above = builder.icmp_unsigned(">=", loaded, spread(values[2]))
        below = builder.icmp_unsigned("<=", loaded, spread(values[3]))
        return builder.bitcast(builder.and_(above, below), _INT64)

    return types.uint64(base, types.int64, types.uint8, types.uint8), emit


@intrinsic
def lowest_bit(_context: object, mask: Type) -> _Intrinsic:
    """The index of the lowest bit that is set, or 64."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@intrinsic
def without_lowest_bit(_context: object, mask: Type) -> _Intrinsic:
    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        return builder.and_(values[0], builder.sub(values[0], _INT64(1)))

    return types.uint64(types.uint64), emit


@intrinsic
def count_bits(_context: object, mask: Type) -> _Intrinsic:
    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


@intrinsic
def folded_product(_context: object, left: Type, right: Type) -> _Intrinsic:
    """The two halves of the 128-bit product, xored: every bit depends on all of the input."""

    def emit(_context: object, builder: IRBuilder, _signature: object, values: _Values) -> ir.Value:
        product = builder.mul(*(builder.zext(factor, _INT128) for factor in values))
        return builder.trunc(builder.xor(product, builder.lshr(product, _INT128(64))), _INT64)

    return types.int64(types.int64, types.int64), emit
