"""Sixteen float32 values as one Numba scalar.

Kernels written with it are vectorised by construction. LLVM maps it to whatever the
processor has: one AVX-512 register, two of AVX2, or four of NEON.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from popout.ops.kernels import serial

WIDTH = 16
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low mantissa bits
LOG2_E = 1.4426950408889634


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


_LANES = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(0))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The sixteen values from flat position `offset` of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return _LANES(array, offset), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _as_lanes(context, builder, arguments[2], value)
        builder.store(lanes, _address(context, builder, signature, arguments), align=4)

    return types.void(array, offset, value), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data

    return types.void(array, offset), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return _LANES(value), lambda context, builder, _, values: _as_lanes(
        context, builder, values[0], value
    )


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        for step in (8, 4, 2, 1):
            partner = builder.shuffle_vector(value, value, _INTS([i ^ step for i in range(WIDTH)]))
            value = builder.fadd(value, partner)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(lanes), emit


def _binary(build: Any) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), emit

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol)
    def for_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba matches it to the lambda
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None


for _symbol, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_symbol, _instruction)

maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))


def _shift_exponent(builder: Any, value: Any, rounded: Any) -> Any:
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


_times_power_of_two = _binary(_shift_exponent)


@serial
def exp2(power: Any) -> Any:
    """2 to a power of at most 126, with a relative error of 2e-7. Below -60 it gives 2^-60.

    The floor keeps products with the result clear of denormal numbers, which are slow.
    """
    power = maximum(power, -60.0)
    rounded = power + _ROUNDER
    x = power - (rounded - _ROUNDER)
    series = ((x * 1.3264727e-3 + 9.6715129e-3) * x + 5.5507336e-2) * x + 2.4022242e-1
    return _times_power_of_two((series * x + 6.9314698e-1) * x + 1.0, rounded)


@serial
def softplus(value: Any) -> Any:
    """log(1 + e^x), as max(x, 0) + 2 atanh(s) with s = e^-|x| / (2 + e^-|x|)."""
    small = exp2(minimum(value, 0.0 - value) * LOG2_E)
    s = small / (small + 2.0)
    q = s * s
    series = ((((q * (2 / 11.0) + 2 / 9.0) * q + 2 / 7.0) * q + 2 / 5.0) * q + 2 / 3.0) * q + 2.0
    return maximum(value, 0.0) + s * series


@serial
def sigmoid(value: Any) -> Any:
    return 1.0 / (exp2(minimum(value * -LOG2_E, 60.0)) + 1.0)


@serial
def scratch(count: int) -> np.ndarray:
    """Room for `count` zeroed vectors, none of which straddles two cache lines."""
    room = np.zeros((count + 1) * WIDTH, np.float32)
    skip = (-np.int64(room.ctypes.data) % (4 * WIDTH)) // 4
    return room[skip : skip + count * WIDTH]
