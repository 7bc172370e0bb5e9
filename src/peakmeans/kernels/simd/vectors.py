"""Vector primitives for Numba, on LLVM's portable vectors.

A *wide* vector is 64 bytes: one AVX-512 register, two of AVX2 or four of NEON. Its lanes are rows.
A *broad* vector is as many wide ones as suit the CPU. Its lanes never meet, so no result depends on how many.
A *quad* is four float64 values. Its lanes are features.
Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from peakmeans.kernels.simd.emitting import INT32, QUAD, Emitter, Vector, emit, side_by_side, vector_of, wide


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """Of a vector, or of an array's wide vector: a compile-time constant."""
    return emit(types.intp, [like], lambda e: e.context.get_constant(types.intp, vector_of(like).count))


@intrinsic
def fill(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector like this one, or of an array's wide vector."""
    return emit(vector_of(like), [like, value], lambda e: e.vector(1, vector_of(like)))


def _zeros(most: int) -> Any:
    def typer(_: Any, like: Any) -> Any:
        kind = side_by_side(like, most)
        return emit(kind, [like], lambda e: e.context.get_constant_null(kind))

    return intrinsic(typer)


#: Zeros in the dtype of an array or vector. Four such sums at once keep the multipliers busy.
broad, half_broad = _zeros(4), _zeros(2)


@intrinsic
def sixteen(_: Any, like: Any) -> Any:
    """That many zeros, in the dtype of an array or vector."""
    kind = Vector(like.dtype, 16)
    return emit(kind, [like], lambda e: e.context.get_constant_null(kind))


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element. Wherever a number meets a vector, it stands for every lane."""
    return emit(array.dtype, [array, offset], lambda e: e.builder.extract_element(e.load(0, e.scalar(1), 1), INT32(0)))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    return emit(wide(array), [array, offset], lambda e: e.load(0, e.scalar(1), wide(array).count))


@intrinsic
def load_as(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """A vector with the lanes and dtype of `like`."""

    def body(e: Emitter) -> Any:
        return e.convert(e.load(1, e.scalar(2), like.count), e.values[0].type.element)

    return emit(like, [like, array, offset], body)


@intrinsic
def load_some(_: Any, like: Any, array: Any, offset: Any, present: Any) -> Any:
    """The first `present` lanes of a vector like this one; the others are zero."""

    def body(e: Emitter) -> Any:
        return e.convert(e.load(1, e.scalar(2), like.count, e.scalar(3)), e.values[0].type.element)

    return emit(like, [like, array, offset, present], body)


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def body(e: Emitter) -> Any:
        result = ir.VectorType(ir.DoubleType(), 4)(None)
        for lane in range(4):
            result = e.builder.insert_element(result, e.scalar(lane, types.float64), INT32(lane))
        return result

    return emit(QUAD, [a, b, c, d], body)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the lanes, converted to the array's dtype."""

    def body(e: Emitter) -> None:
        address = e.address(0, e.scalar(1), vector.count)
        e.builder.store(e.convert(e.values[2], address.type.pointee.element), address, align=1)

    return emit(types.none, [array, offset, vector], body)


@intrinsic
def hidden(_: Any, offset: Any) -> Any:
    """For storing a choice between a vector and what was loaded from that very offset.

    Were LLVM to see that, it would make a masked store, which takes tens of cycles on AMD CPUs without AVX-512.
    """
    return emit(types.intp, [offset], lambda e: e.hidden(e.scalar(0)))


@intrinsic
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add the lanes, converted to the array's dtype."""

    def body(e: Emitter) -> None:
        address = e.address(0, e.scalar(1), vector.count)
        added = e.convert(e.values[2], address.type.pointee.element)
        e.builder.store(e.builder.fadd(e.builder.load(address, align=1), added), address, align=1)

    return emit(types.none, [array, offset, vector], body)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""
    return emit(a, [a, b, c], lambda e: e.call("fmuladd", e.values[0].type, *(e.vector(i, a) for i in range(3))))


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    kind = other if isinstance(other, Vector) else chosen
    return emit(
        kind,
        [mask, chosen, other],
        lambda e: e.builder.select(e.values[0], e.vector(1, kind), e.vector(2, kind)),
    )


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer, lane 0 lowest."""
    return emit(
        types.int64,
        [mask],
        lambda e: e.builder.zext(e.builder.bitcast(e.values[0], ir.IntType(mask.count)), ir.IntType(64)),
    )


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _sum(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if _is_integer(a) else builder.fadd(a, b)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select((builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered)("<", a, b), a, b)


def _by_halves(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def body(e: Emitter) -> Any:
        value = e.values[0]
        while (half := value.type.count // 2) > 0:
            value = combine(e.builder, *(e.shuffle(value, value, range(start, start + half)) for start in (0, half)))
        return e.builder.extract_element(value, INT32(0))

    return intrinsic(lambda _, vector: emit(vector.dtype, [vector], body))


#: The sum of the lanes, and the least of them.
total, smallest = _by_halves(_sum), _by_halves(_lesser)


@intrinsic
def keep_rolled(_: Any) -> Any:
    """An empty instruction that stops LLVM unrolling the loop around it, which slows short loops and compiling."""
    nothing = ir.FunctionType(ir.VoidType(), [])
    return emit(types.none, [], lambda e: e.builder.asm(nothing, "", "", [], True) and None)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at this offset, which may lie past the array's end."""

    def body(e: Emitter) -> None:
        data = e.context.make_array(array)(e.context, e.builder, e.values[0]).data
        address = e.builder.bitcast(e.builder.gep(data, [e.scalar(1)]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(e.builder.module, shape, "llvm.prefetch.p0")
        e.builder.call(function, [address, INT32(0), INT32(2), INT32(1)])  # For reading data, into L2.

    return emit(types.none, [array, offset], body)


def unary(name: str) -> Any:
    return intrinsic(lambda _, v: emit(v, [v], lambda e: e.call(name, e.values[0].type, e.values[0])))


sqrt, rint = unary("sqrt"), unary("rint")


def _define(function: Any, instruction: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    """Give `function` a lane-wise meaning for a vector and a vector or number."""

    @type_callable(function)
    def _type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, Vector):
                return Vector(types.boolean, left.count) if compares else left
            return None

        return typer

    @lower_builtin(function, Vector, types.Any)
    def _lower(*parts: Any) -> Any:
        e = Emitter(*parts)
        return instruction(e.builder, e.values[0], e.vector(1, e.types[0]))


def minimum(left: Any, right: Any) -> Any:
    """Lane-wise, in kernels only; `right` where either is NaN."""


def maximum(left: Any, right: Any) -> Any:
    """Lane-wise, in kernels only; `right` where either is NaN."""


_define(operator.add, _sum)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), compares=True)
# Unlike Python's, it is true where either is NaN: the opposite of `>`.
_define(operator.le, lambda builder, a, b: builder.fcmp_unordered("<=", a, b), compares=True)
_define(minimum, _lesser)
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
