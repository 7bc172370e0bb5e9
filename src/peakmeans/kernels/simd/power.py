"""Vector logarithms and powers of two, accurate to a few units in the last place."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from peakmeans.kernels.compiling import inlined
from peakmeans.kernels.simd.emitting import Emitter, emit
from peakmeans.kernels.simd.vectors import fma, maximum, rint, select

# log₂ x = z · P(z²) with z = (x − 1) / (x + 1), and 2ˣ = Q(x); the counts are the terms that each dtype needs.
LOG2_SERIES = tuple(2 / math.log(2) / (2 * i + 1) for i in range(10))
EXP2_SERIES = tuple(math.log(2) ** i / math.factorial(i) for i in range(13))


def _polynomial(coefficients: tuple[float, ...], float32_terms: int) -> Any:
    def horner(e: Emitter) -> Any:
        x = e.values[0]
        *rest, last = coefficients[: float32_terms if e.result.dtype == types.float32 else None]
        value = x.type(last)
        for coefficient in reversed(rest):
            value = e.call("fmuladd", x.type, value, x, x.type(coefficient))
        return value

    return intrinsic(lambda _, x: emit(x, [x], horner))


_log2_series, _exp2_series = _polynomial(LOG2_SERIES, 4), _polynomial(EXP2_SERIES, 7)


def _layout(vector: Any) -> tuple[Any, Any]:
    """The integer vector of the same size, and the position of the exponent in it."""
    integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)
    return integers, integers(int(np.finfo(vector.dtype.name).nmant))


@intrinsic
def _split(_: Any, x: Any) -> Any:
    """Mantissa in [√½, √2) and exponent."""

    def body(e: Emitter) -> Any:
        integers, shift = _layout(x)
        floats, builder = e.values[0].type, e.builder
        raw = builder.bitcast(e.values[0], integers)
        exponent = builder.ashr(builder.sub(raw, builder.bitcast(floats(math.sqrt(0.5)), integers)), shift)
        mantissa = builder.bitcast(builder.sub(raw, builder.shl(exponent, shift)), floats)
        small = builder.trunc(exponent, ir.VectorType(ir.IntType(32), x.count))  # AVX2 converts only int32.
        return e.context.make_tuple(builder, e.result, [mantissa, builder.sitofp(small, floats)])

    return emit(types.UniTuple(x, 2), [x], body)


@intrinsic
def _times_power_of_two(_: Any, x: Any, exponent: Any) -> Any:
    def body(e: Emitter) -> Any:
        integers, shift = _layout(x)
        whole = e.builder.sext(e.convert(e.values[1], ir.IntType(32)), integers)
        raw = e.builder.add(e.builder.bitcast(e.values[0], integers), e.builder.shl(whole, shift))
        return e.builder.bitcast(raw, e.values[0].type)

    return emit(x, [x, exponent], body)


@intrinsic
def _is_float32(_: Any, x: Any) -> Any:
    return emit(types.boolean, [x], lambda e: e.context.get_constant(types.boolean, x.dtype == types.float32))


@inlined
def log2(x: Any) -> Any:
    """For x > 0."""
    mantissa, octave = _split(x)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(z, _log2_series(z * z), octave)


@inlined
def exp2(x: Any) -> Any:
    """For x ≤ 0. Results too small to matter are 0, which keeps slow subnormal numbers out."""
    floor = -80.0 if _is_float32(x) else -800.0
    whole = rint(maximum(x, floor))
    return select(x > floor, _times_power_of_two(_exp2_series(x - whole), whole), 0.0)
