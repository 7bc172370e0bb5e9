"""Primitives that move values between lanes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from peakmeans.kernels.simd.emitting import INT32, QUAD, Emitter, Vector, emit, wide


def _transpose_fours(e: Emitter, vectors: Sequence[Any]) -> list[Any]:
    """Transpose the 4 × 4 square that four vectors form in each group of four lanes."""
    count = vectors[0].type.count

    def mix(left: Any, right: Any, *picks: int) -> Any:
        offsets = [pick % 4 + count * (pick // 4) for pick in picks]
        return e.shuffle(left, right, [group + offset for group in range(0, count, 4) for offset in offsets])

    a, b, c, d = vectors
    halves = [(mix(a, b, *picks), mix(c, d, *picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(ab, cd, *picks) for ab, cd in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


@intrinsic
def load_columns(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Four neighbouring columns as four wide vectors of rows."""
    kind = wide(array)

    def body(e: Emitter) -> Any:
        # Hidden from LLVM, which would otherwise keep a pointer for each row, and run out of registers.
        start, step = (e.hidden(e.scalar(argument)) for argument in (1, 2))
        starts = list(accumulate([step] * (kind.count - 1), e.builder.add, initial=start))
        rows = [e.joined([e.load(0, at, 4) for at in starts[first::4]]) for first in range(4)]
        return e.context.make_tuple(e.builder, e.result, _transpose_fours(e, rows))

    return emit(types.UniTuple(kind, 4), [array, offset, stride], body)


@intrinsic
def four_totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of the lanes of four wide vectors, as a quad."""

    def body(e: Emitter) -> Any:
        def halve(value: Any, down_to: int) -> Any:
            while (half := value.type.count // 2) >= down_to:
                value = e.builder.fadd(*(e.shuffle(value, value, range(i, i + half)) for i in (0, half)))
            return value

        p, q, r, s = _transpose_fours(e, [halve(value, a.count // 2) for value in e.values])
        sums = e.builder.fadd(e.builder.fadd(p, q), e.builder.fadd(r, s))
        return e.convert(halve(sums, 4), ir.DoubleType())

    return emit(QUAD, [a, b, c, d], body)


@intrinsic
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Read each int32 lane as two int16 values and add a₀b₀ + a₁b₁: twice the rate of float32 on x86."""

    def body(e: Emitter) -> Any:
        count = 2 * sums.count
        narrow, broad = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT32, count)
        products = e.builder.mul(*(e.builder.sext(e.builder.bitcast(e.vector(i, sums), narrow), broad) for i in (1, 2)))
        even, odd = (e.shuffle(products, products, range(first, count, 2)) for first in (0, 1))
        return e.builder.add(e.values[0], e.builder.add(even, odd))

    return emit(sums, [sums, a, b], body)


@intrinsic
def rounded_pairs(_: Any, a: Any, b: Any, scale: Any) -> Any:
    """Scale two vectors, round them to int16, and put the two values of each lane in one int32."""
    kind = Vector(types.int32, a.count)

    def body(e: Emitter) -> Any:
        floats, pairs = e.values[0].type, ir.VectorType(INT32, a.count)
        integers = ir.VectorType(ir.IntType(a.dtype.bitwidth), a.count)
        # Adding this leaves the nearest integer in the low bits.
        shifter = floats(1.5 * 2.0 ** np.finfo(a.dtype.name).nmant)
        low, high = (
            e.builder.trunc(e.builder.bitcast(e.call("fmuladd", floats, v, e.values[2], shifter), integers), pairs)
            for v in e.values[:2]
        )
        return e.builder.or_(e.builder.and_(low, pairs(0xFFFF)), e.builder.shl(high, pairs(16)))

    return emit(kind, [a, b, scale], body)
