"""Primitives on integer lanes, and on the bits of float32 lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from peakmeans.kernels.simd.emitting import INT32, Emitter, Vector, emit


@intrinsic
def as_floats(_: Any, vector: Any) -> Any:
    """Integer lanes, rounded to float32."""
    return emit(Vector(types.float32, vector.count), [vector], lambda e: e.convert(e.values[0], ir.FloatType()))


@intrinsic
def integer_total(_: Any, vector: Any) -> Any:
    """The sum of int32 lanes."""

    def body(e: Emitter) -> Any:
        value = e.values[0]
        while (half := value.type.count // 2) > 0:
            value = e.builder.add(*(e.shuffle(value, value, range(start, start + half)) for start in (0, half)))
        return e.builder.extract_element(value, INT32(0))

    return emit(types.int32, [vector], body)


@intrinsic
def tagged(_: Any, vector: Any, mask: Any, tag: Any) -> Any:
    """float32 lanes with `tag` in place of the low bits that `mask` covers, so that a minimum says whose it is."""
    kind = Vector(types.int32, vector.count)

    def body(e: Emitter) -> Any:
        integers = e.builder.bitcast(e.values[0], ir.VectorType(INT32, vector.count))
        kept = e.builder.and_(integers, e.builder.not_(e.vector(1, kind)))
        return e.builder.bitcast(e.builder.or_(kept, e.vector(2, kind)), e.values[0].type)

    return emit(vector, [vector, mask, tag], body)


@intrinsic
def count_ones(_: Any, integer: Any) -> Any:
    return emit(integer, [integer], lambda e: e.builder.ctpop(e.values[0]))
