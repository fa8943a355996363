"""Sixteen single-precision numbers as one value, for use inside kernels.

Left to vectorise loops by itself, the compiler passes every intermediate through memory, and the
neighbour search takes twice as long. LLVM maps these vectors to whatever the processor has.
Numba's cache does not notice an edit here: touch ``_kernels.py`` after one.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # callers omit the first argument, which its hints miss

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_LANES = _LanesType()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at row ``args[1]`` of the C-ordered (n, LANES) array ``args[0]`` of 32-bit items."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [args[1]])


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTEGERS, None))


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Give ``array[row]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Set ``array[row] = lanes``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def square_gap(typing: Any, lanes: Any, x: Any) -> Any:
    """Give ``(lanes - x) ** 2``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[0], _repeat(builder, args[1]))
        return builder.fmul(gap, gap, flags=["contract"])

    return _LANES(_LANES, types.float32), build


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """Give ``a + b``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["contract"])

    return _LANES(_LANES, _LANES), build


@intrinsic
def times(typing: Any, lanes: Any, x: Any) -> Any:
    """Give ``lanes * x``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], _repeat(builder, args[1]))

    return _LANES(_LANES, types.float32), build


@intrinsic
def root(typing: Any, lanes: Any) -> Any:
    """Give the square roots."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(sqrt, args)

    return _LANES(_LANES), build


@intrinsic
def bar(typing: Any, lanes: Any, keys: Any, key: Any) -> Any:
    """Put a NaN that sorts after infinity wherever the integers in ``keys`` equal ``key``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, keys = (builder.bitcast(lanes, _INTEGERS) for lanes in args[:2])
        equal = builder.icmp_unsigned("==", keys, _repeat(builder, args[2]))
        return builder.bitcast(builder.or_(values, builder.sext(equal, _INTEGERS)), _FLOATS)

    return _LANES(_LANES, _LANES, types.int32), build


@intrinsic
def ordered(typing: Any, a: Any, b: Any) -> Any:
    """Give the minima and the maxima of non-negative numbers, which sort as their bits do."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (builder.bitcast(lanes, _INTEGERS) for lanes in args)
        less = builder.icmp_unsigned("<", a, b)
        pair = [builder.select(less, a, b), builder.select(less, b, a)]
        floats = [builder.bitcast(lanes, _FLOATS) for lanes in pair]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(_LANES, 2)(_LANES, _LANES), build


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """Give an integer with bit i set if ``a[i] <= b[i]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES, _LANES), build


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Give the position of the lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), build
