"""The vector type, and the writing of LLVM instructions for the primitives on it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from peakmeans.kernels.compiling import target_features

WIDE_BYTES = 64
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


QUAD = Vector(types.float64, 4)


def wide(like: Any) -> Vector:
    return Vector(like.dtype, WIDE_BYTES * 8 // like.dtype.bitwidth)


def vector_of(like: Any) -> Vector:
    """A vector's own type, or an array's wide vector."""
    return like if isinstance(like, Vector) else wide(like)


def side_by_side(like: Any, most: int) -> Vector:
    """`most` wide vectors as one, where each is a single register; elsewhere one fills enough registers."""
    return Vector(like.dtype, wide(like).count * (most if "+avx512bw" in target_features() else 1))


class Emitter:
    """Writes the instructions of one primitive."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> None:
        self.context, self.builder = context, builder
        self.types, self.values, self.result = signature.args, arguments, signature.return_type

    def scalar(self, argument: int, dtype: Any = types.intp) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.types[argument], dtype)

    def vector(self, argument: int, kind: Vector) -> Any:
        """An argument as a vector; a number goes to every lane."""
        if isinstance(self.types[argument], Vector):
            return self.values[argument]
        return self.repeat(self.scalar(argument, kind.dtype), kind.count)

    def repeat(self, value: Any, count: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, INT32(0))
        return self.shuffle(first, first, [0] * count)

    def shuffle(self, left: Any, right: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(INT32, len(order))(list(order)))

    def joined(self, parts: Sequence[Any]) -> Any:
        """Vectors end to end. Their count is a power of two."""
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def hidden(self, integer: Any) -> Any:
        """The same value, of which LLVM knows nothing."""
        return self.builder.asm(ir.FunctionType(integer.type, [integer.type]), "", "=r,0", [integer], True)

    def address(self, array: int, offset: Any, count: int) -> Any:
        kind = self.types[array]
        data = self.context.make_array(kind)(self.context, self.builder, self.values[array]).data
        lanes = ir.VectorType(self.context.get_data_type(kind.dtype), count)
        return self.builder.bitcast(self.builder.gep(data, [offset], inbounds=True), lanes.as_pointer())

    def load(self, array: int, offset: Any, count: int, present: Any = None) -> Any:
        """`count` elements. Those past the first `present` are zero, and their memory is not touched."""
        address = self.address(array, offset, count)
        if present is None:
            return self.builder.load(address, align=1)
        order = ir.VectorType(INT32, count)(list(range(count)))
        mask = self.builder.icmp_signed("<", order, self.repeat(self.builder.trunc(present, INT32), count))
        zeros = address.type.pointee(None)
        return self.call("masked.load", zeros.type, address, INT32(1), mask, zeros, suffix=".p0")

    def call(self, name: str, result: Any, *arguments: Any, suffix: str = "") -> Any:
        name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}{suffix}"
        shape = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, shape, name), arguments)

    def convert(self, value: Any, lane: Any) -> Any:
        source, target = value.type.element, ir.VectorType(lane, value.type.count)
        if source == lane:
            return value
        if isinstance(lane, ir.IntType):
            return self.builder.fptosi(value, target)
        if isinstance(source, ir.IntType):
            return self.builder.sitofp(value, target)
        return (self.builder.fpext if lane == ir.DoubleType() else self.builder.fptrunc)(value, target)


def emit(result: Any, arguments: Sequence[Any], body: Callable[[Emitter], Any]) -> tuple[Any, Any]:
    """The signature and code generator that `intrinsic` expects."""
    return result(*arguments), lambda *parts: body(Emitter(*parts))
