"""Vectors rounded to bytes, four to an int32: centres as signed bytes, and rows as small ones with an offset."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen, inlined, kernel
from peakmeans.kernels.simd.integers import as_floats
from peakmeans.kernels.simd.shuffles import add_pair_products
from peakmeans.kernels.simd.vectors import fill

#: The largest value of a centre and of a row; and what is added to a row's, which must not be negative.
CENTRE_PEAK, ROW_PEAK, ROW_OFFSET = 127.0, 63.0, 64


class Quads(NamedTuple):
    #: For each centre, the sums to start from, which cancel the rows' offset; and then its bytes.
    quads: NDArray
    #: The steps to a unit of the given vector.
    scales: NDArray
    #: The length of what rounding lost, in those units.
    errors: NDArray

    @classmethod
    def of(cls, vectors: NDArray) -> Quads:
        """From int16 vectors of a multiple of four features."""
        k, d = vectors.shape
        found = cls(np.empty((k, 1 + d // 4), np.int32), np.empty(k), np.empty(k))
        _round(frozen(vectors), found.quads.view(np.int8), found.quads.view(np.int16), *found[1:])
        return found


@inlined
def longest_half(d: int) -> float:
    """Each int16 sum takes half of the features. At this length, two rounded halves have a product that fits it."""
    return 181.0 - 0.5 * np.sqrt(d / 2)


@inlined
def finished(sums: Any) -> Any:
    """The products, as float32, from the two sums in each lane."""
    return as_floats(add_pair_products(fill(sums, 0), sums, 0x10001))


@kernel
def _round(vectors: NDArray, as_bytes: NDArray, as_sums: NDArray, scales: NDArray, errors: NDArray) -> None:
    k, d = vectors.shape
    for centre in range(k):
        vector, rounded = vectors[centre], as_bytes[centre, 4:]
        peak = first = second = np.int64(1)
        for at in range(0, d, 4):
            a, b, c, e = (
                np.int64(vector[at]),
                np.int64(vector[at + 1]),
                np.int64(vector[at + 2]),
                np.int64(vector[at + 3]),
            )
            peak = max(peak, abs(a), abs(b), abs(c), abs(e))
            first, second = first + a * a + b * b, second + c * c + e * e
        scales[centre] = scale = min(CENTRE_PEAK / peak, longest_half(d) / np.sqrt(max(first, second)))
        lost, whole, latter = 0.0, np.int64(0), np.int64(0)
        for at in range(d):
            rounded[at] = step = np.int64(np.rint(vector[at] * scale))
            lost += (vector[at] * scale - step) ** 2
            whole, latter = whole + step, latter + step * (at >> 1 & 1)
        errors[centre] = np.sqrt(lost) / scale
        as_sums[centre, 0], as_sums[centre, 1] = -ROW_OFFSET * (whole - latter), -ROW_OFFSET * latter
