"""Sixteen single-precision numbers as one value, for use inside kernels.

Left to vectorise loops by itself, the compiler passes every intermediate through memory;
``benchmarks.selector_lanes`` measures what that costs. LLVM maps these vectors to whatever the
processor has. Each operation is written in NumPy, which runs under NUMBA_DISABLE_JIT=1, beside the
instructions that kernels get. Numba's cache does not notice an edit here: touch ``kernels.py``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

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


def _compiled_as(build: Callable[..., Any], result: Any, *kinds: Any) -> Callable[[Any], Any]:
    """Have kernels run ``build(builder, *args)`` in place of a function.

    Arguments are cast to ``kinds``. Where that is None, a C-ordered (n, LANES) array of 32-bit
    items is passed as a pointer to its rows.
    """

    def register(function: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = []
            for value, actual, kind in zip(args, signature.args, kinds, strict=True):
                if kind is None:
                    data = context.make_array(actual)(context, builder, value).data
                    values.append(builder.bitcast(data, _FLOATS.as_pointer()))
                else:
                    values.append(context.cast(builder, value, actual, kind))
            return build(builder, *values)

        typers: Any = {1: lambda a: result, 2: lambda a, b: result, 3: lambda a, b, c: result}
        extending.type_callable(function)(lambda context: typers[len(kinds)])
        extending.lower_builtin(function, *[types.Any] * len(kinds))(lower)
        return function

    return register


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTEGERS, None))


def _load(builder: Any, rows: Any, row: Any) -> Any:
    return builder.load(builder.gep(rows, [row]), align=4)


@_compiled_as(_load, _LANES, None, types.intp)
def load(array: np.ndarray, row: int) -> np.ndarray:
    return array[row].copy()


def _store(builder: Any, rows: Any, row: Any, lanes: Any) -> None:
    builder.store(lanes, builder.gep(rows, [row]), align=4)


@_compiled_as(_store, types.void, None, types.intp, _LANES)
def store(array: np.ndarray, row: int, lanes: np.ndarray) -> None:
    array[row] = lanes


def _square_gap(builder: Any, lanes: Any, x: Any) -> Any:
    gap = builder.fsub(lanes, _repeat(builder, x))
    return builder.fmul(gap, gap, flags=["contract"])


@_compiled_as(_square_gap, _LANES, _LANES, types.float32)
def square_gap(lanes: np.ndarray, x: float) -> np.ndarray:
    return (lanes - x) ** 2


@_compiled_as(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]), _LANES, _LANES, _LANES)
def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b


def _times(builder: Any, lanes: Any, x: Any) -> Any:
    return builder.fmul(lanes, _repeat(builder, x))


@_compiled_as(_times, _LANES, _LANES, types.float32)
def times(lanes: np.ndarray, x: float) -> np.ndarray:
    return lanes * x


def _root(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
    return builder.call(sqrt, [lanes])


@_compiled_as(_root, _LANES, _LANES)
def root(lanes: np.ndarray) -> np.ndarray:
    return np.sqrt(lanes)


def _bar(builder: Any, lanes: Any, keys: Any, key: Any) -> Any:
    values, keys = builder.bitcast(lanes, _INTEGERS), builder.bitcast(keys, _INTEGERS)
    equal = builder.icmp_unsigned("==", keys, _repeat(builder, key))
    return builder.bitcast(builder.or_(values, builder.sext(equal, _INTEGERS)), _FLOATS)


@_compiled_as(_bar, _LANES, _LANES, _LANES, types.int32)
def bar(lanes: np.ndarray, keys: np.ndarray, key: int) -> np.ndarray:
    """Put a NaN, which sorts after infinity, wherever the integers in ``keys`` equal ``key``."""
    return np.where(keys == key, np.nan, lanes)


def _ordered(builder: Any, a: Any, b: Any) -> Any:
    a, b = builder.bitcast(a, _INTEGERS), builder.bitcast(b, _INTEGERS)
    less = builder.icmp_unsigned("<", a, b)
    pair = [builder.select(less, a, b), builder.select(less, b, a)]
    return cgutils.pack_array(builder, [builder.bitcast(lanes, _FLOATS) for lanes in pair])


@_compiled_as(_ordered, types.UniTuple(_LANES, 2), _LANES, _LANES)
def ordered(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the minima and the maxima of non-negative numbers, which sort as their bits do."""
    return np.fmin(a, b), np.maximum(a, b)


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_compiled_as(_at_most, types.int64, _LANES, _LANES)
def at_most(a: np.ndarray, b: np.ndarray) -> int:
    """Give an integer with bit i set if ``a[i] <= b[i]``."""
    return int((a <= b) @ 2 ** np.arange(LANES))


@_compiled_as(lambda builder, bits: builder.cttz(bits, cgutils.true_bit), types.int64, types.int64)
def lowest_bit(bits: int) -> int:
    """Give the position of the lowest set bit."""
    return (bits & -bits).bit_length() - 1
