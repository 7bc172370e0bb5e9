"""Products of bytes, at twice the rate of int16 on x86.

An int32 lane holds four bytes of an operand, or two int16 sums. The sums wrap, so only their final values need fit.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from peakmeans.kernels.compiling import target_features
from peakmeans.kernels.simd.emitting import Emitter, emit

BYTE, INT16 = ir.IntType(8), ir.IntType(16)
#: For each feature of the CPU: its instruction, and the bytes that this takes. LLVM does not find them by itself.
INSTRUCTIONS = {"+avx512bw": ("llvm.x86.avx512.pmaddubs.w.512", 64), "+avx2": ("llvm.x86.avx2.pmadd.ub.sw", 32)}


def _pair_sums(e: Emitter, unsigned: Any, signed: Any) -> Any:
    count = unsigned.type.count
    for feature, (name, width) in INSTRUCTIONS.items():
        if feature in target_features():
            shape = ir.FunctionType(ir.VectorType(INT16, width // 2), [ir.VectorType(BYTE, width)] * 2)
            function = cgutils.get_or_insert_function(e.builder.module, shape, name)
            return e.joined(
                [
                    e.builder.call(function, [e.shuffle(v, v, range(at, at + width)) for v in (unsigned, signed)])
                    for at in range(0, count, width)
                ]
            )
    words = ir.VectorType(INT16, count)
    products = e.builder.mul(e.builder.zext(unsigned, words), e.builder.sext(signed, words))
    return e.builder.add(*(e.shuffle(products, products, range(first, count, 2)) for first in (0, 1)))


@intrinsic
def add_byte_products(_: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """In each lane, add a₀b₀ + a₁b₁ to the first sum and a₂b₂ + a₃b₃ to the second. No a may exceed 127."""

    def body(e: Emitter) -> Any:
        operands = (e.builder.bitcast(e.vector(i, sums), ir.VectorType(BYTE, 4 * sums.count)) for i in (1, 2))
        added = _pair_sums(e, *operands)
        return e.builder.bitcast(e.builder.add(e.builder.bitcast(e.values[0], added.type), added), e.values[0].type)

    return emit(sums, [sums, unsigned, signed], body)
