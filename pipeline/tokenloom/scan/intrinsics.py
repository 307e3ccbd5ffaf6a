"""Machine operations that Numba lacks. They work only inside kernels, and check no bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MASK_BYTES = 64
_INT8, _INT32, _INT64, _INT128 = map(ir.IntType, (8, 32, 64, 128))


def _address(builder: Any, base: Any, index: Any, of: Any) -> Any:
    return builder.bitcast(builder.gep(base, [index]), of.as_pointer())


@intrinsic
def pointer(_context: Any, array: Any) -> Any:
    """The start of a contiguous array, to be indexed without a test for negative indices.

    A pointer doesn't keep its array alive, so take it only of a kernel's own arguments.
    """

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def local_integers(_context: Any, size: Any) -> Any:
    """A pointer to a constant number of integers, which the compiler may keep in registers."""

    def emit(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        array = cgutils.alloca_once(builder, ir.ArrayType(_INT64, size.literal_value))
        return builder.bitcast(array, _INT64.as_pointer())

    return types.CPointer(types.int64)(size), emit


@intrinsic
def load8(_context: Any, base: Any, index: Any) -> Any:
    """The eight bytes from `base[index]` on, as a little-endian integer."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(builder, arguments[0], arguments[1], _INT64), align=1)

    return types.int64(base, types.int64), emit


@intrinsic
def store8(_context: Any, base: Any, index: Any, value: Any) -> Any:
    """The reverse of `load8`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(builder, arguments[0], arguments[1], _INT64), align=1)

    return types.void(base, types.int64, types.int64), emit


@intrinsic
def copy_bytes(_context: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    """`target[to : to + size] = source[start : start + size]`, where they don't overlap."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        into = _address(builder, arguments[0], arguments[1], _INT8)
        out_of = _address(builder, arguments[2], arguments[3], _INT8)
        copy = builder.module.declare_intrinsic("llvm.memcpy", [into.type, out_of.type, _INT64])
        builder.call(copy, [into, out_of, arguments[4], ir.IntType(1)(0)])

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def bytes_between(_context: Any, base: Any, index: Any, least: Any, most: Any) -> Any:
    """A mask whose bit k says `least <= base[index + k] <= most`, for MASK_BYTES bytes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_INT8, MASK_BYTES)

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, MASK_BYTES)(None))

        values = builder.load(_address(builder, arguments[0], arguments[1], vector), align=1)
        above = builder.icmp_unsigned(">=", values, spread(arguments[2]))
        below = builder.icmp_unsigned("<=", values, spread(arguments[3]))
        return builder.bitcast(builder.and_(above, below), _INT64)

    return types.uint64(base, types.int64, types.uint8, types.uint8), emit


@intrinsic
def lowest_bit(_context: Any, mask: Any) -> Any:
    """The index of the lowest bit that is set, or 64."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@intrinsic
def without_lowest_bit(_context: Any, mask: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.and_(arguments[0], builder.sub(arguments[0], _INT64(1)))

    return types.uint64(types.uint64), emit


@intrinsic
def count_bits(_context: Any, mask: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


@intrinsic
def folded_product(_context: Any, left: Any, right: Any) -> Any:
    """The two halves of the 128-bit product, xored: every bit depends on all of the input."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(factor, _INT128) for factor in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, _INT128(64))), _INT64)

    return types.int64(types.int64, types.int64), emit
