"""One-read loops over a block: its magnitude, its moments, its rows' random draws, and simple transforms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen, inlined, kernel
from peakmeans.kernels.gaps import gaps_in
from peakmeans.kernels.simd.vectors import (
    add_to,
    fill,
    fma,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    maximum,
    minimum,
    quad,
    select,
    store,
    total,
)

#: In float32, squares of values outside this range overflow or vanish.
FLOAT32_RANGE = (1e-11, 1e15)


@kernel
def suits_float32(points: NDArray) -> bool:
    """Whether float32 can square these points, and their differences from one another."""
    largest = spread = 0.0
    for row in range(points.shape[0]):
        for feature in range(points.shape[1]):
            largest = max(largest, abs(points[row, feature]))
            spread = max(spread, abs(points[row, feature] - points[0, feature]))
    return largest < FLOAT32_RANGE[1] and not 0 < (spread or largest) < FLOAT32_RANGE[0]


@kernel
def magnitude(values: NDArray) -> float:
    """The largest absolute value to within a factor of 16; NaN if any value is not finite."""
    width = lanes(values)
    largest = poison = zero = fill(values, 0.0)
    whole = values.size & -width
    for at in range(0, whole + 1, width):
        x = load(values, at) if at < whole else load_some(zero, values, at, values.size - at)
        largest = maximum(maximum(x, zero - x), largest)
        poison = fma(x, 0.0, poison)
    return total(largest * 0.0625 + poison)


def converted(values: NDArray, dtype: np.dtype) -> NDArray:
    """`np.ascontiguousarray`, which widens float16 several times slower."""
    if values.dtype != np.float16 or dtype != np.float32:
        return np.ascontiguousarray(values, dtype)
    out = np.empty(values.shape, dtype)
    _widen_halves(frozen(np.ravel(values).view(np.uint16)), out.ravel().view(np.uint32))
    return out


@kernel
def _widen_halves(halves: NDArray, singles: NDArray) -> None:
    """On the numbers' bits, since Numba has no float16."""
    for i in range(len(halves)):
        size = np.int32(halves[i] & 0x7FFF)
        # The exponent's bias grows by 112, and that of infinity and NaN by twice as much.
        normal = np.int32((size << 13) + (224 << 23 if size >= 0x7C00 else 112 << 23))
        subnormal = np.float32(np.float32(size) * np.float32(2.0**-24)).view(np.int32)
        singles[i] = (subnormal if size < 0x400 else normal) | (halves[i] & 0x8000) << 16


def shifted_moments(values: NDArray, weights: NDArray) -> NDArray:
    """Seven numbers for each feature: its first value s, Σ w (x − s), Σ w (x − s)², the minimum, the maximum and,
    only if the rows have gaps, the weight and the number of those that have the feature.
    """
    d, gaps = values.shape[1], gaps_in(values)
    table = np.zeros((7, (d + 3) // 4 * 4))
    table[3], table[4] = np.inf, -np.inf
    if gaps:
        _first_values(values, table[0])
    elif len(values):
        table[0, :d] = values[0]
    _add_moments(values, weights, table, gaps)
    return table[:, :d]


@kernel
def _first_values(values: NDArray, out: NDArray) -> None:
    for feature in range(values.shape[1]):
        for row in range(len(values)):
            if not np.isnan(values[row, feature]):
                out[feature] = values[row, feature]
                break


@kernel
def _add_moments(values: NDArray, weights: NDArray, table: NDArray, gaps: Any) -> None:
    """`table` has the rows of `shifted_moments`, in whole quads."""
    n, d = values.shape
    stride, four = table.shape[1], quad(0.0, 0.0, 0.0, 0.0)
    for start in range(0, n, 64):
        for feature in range(0, d, 4):
            shift, low = load_as(four, table, feature), load_as(four, table, 3 * stride + feature)
            high = load_as(four, table, 4 * stride + feature)
            first = second = weight = count = four
            for row in range(start, min(start + 64, n)):
                x = load_some(four, values, row * d + feature, min(4, d - feature))
                offset = x - shift
                if gaps is not None:
                    offset, present = select(x != x, four, offset), select(x != x, four, fill(four, 1.0))
                    weight, count = (
                        fma(present, weights[np.uintp(row)] if weights.size else 1.0, weight),
                        count + present,
                    )
                weighted = offset * weights[np.uintp(row)] if weights.size else offset
                first, second = first + weighted, fma(weighted, offset, second)
                low, high = minimum(x, low), maximum(x, high)
            add_to(table, stride + feature, first)
            add_to(table, 2 * stride + feature, second)
            store(table, 3 * stride + feature, low)
            store(table, 4 * stride + feature, high)
            if gaps is not None:
                add_to(table, 5 * stride + feature, weight)
                add_to(table, 6 * stride + feature, count)


@kernel
def draw_uniform(positions: NDArray, seed: int, out: NDArray) -> None:
    """A number in (0, 1] that depends only on the seed and the row's position (the SplitMix64 generator)."""
    for i in range(len(positions)):
        z = np.uint64(seed) + np.uint64(positions[i]) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) + 1) * 2.0**-53


@kernel
def rescale(values: NDArray, shift: NDArray, scale: NDArray, out: NDArray) -> None:
    for row in range(values.shape[0]):
        for feature in range(values.shape[1]):
            out[row, feature] = (values[row, feature] - shift[feature]) * scale[feature]


@inlined
def _normalize_tiny(values: NDArray, row: int, out: NDArray) -> None:
    """For a row whose squares vanish unless it is enlarged first."""
    square = 0.0
    for feature in range(values.shape[1]):
        keep_rolled()
        square += (values[row, feature] * 1e180) ** 2
    for feature in range(values.shape[1]):
        keep_rolled()
        out[row, feature] = values[row, feature] * 1e180 / np.sqrt(square)


@kernel
def normalize(values: NDArray, out: NDArray) -> None:
    """Scale each row to length 1. A zero row becomes NaN."""
    n, d = values.shape
    four = quad(0.0, 0.0, 0.0, 0.0)
    for row in range(n):
        squares = others = four
        for at in range(row * d, row * d + (d & -8), 8):
            x, y = load_as(four, values, at), load_as(four, values, at + 4)
            squares, others = fma(x, x, squares), fma(y, y, others)
        for feature in range(d & -8, d, 4):
            x = load_some(four, values, row * d + feature, d - feature)
            squares = fma(x, x, squares)
        square = total(squares + others)
        if lanes(values) == 8 and square < 1e-290:  # float64 only, so float32 pays nothing.
            _normalize_tiny(values, row, out)
            continue
        scale = 1 / np.sqrt(square)
        for at in range(row * d, row * d + (d & -4), 4):
            store(out, at, load_as(four, values, at) * scale)
        for feature in range(d & -4, d):
            out[row, feature] = values[row, feature] * scale


@kernel
def keep_rows(values: NDArray, keep: NDArray, out: NDArray) -> None:
    """Copy the rows where `keep` is true to the front of `out`, which may be `values` itself."""
    d, width = values.shape[1], lanes(values)
    source, target = values.reshape(values.size), out.reshape(out.size)
    row = kept = 0
    while row < len(keep):
        first = row
        while row < len(keep) and keep[row]:
            row += 1
        start, at, length = first * d, kept * d, (row - first) * d
        for i in range(0, length & -width, width):
            store(out, at + i, load(values, start + i))
        for i in range(length & -width, length):
            target[np.uintp(at + i)] = source[np.uintp(start + i)]
        kept += row - first
        row += 1


@kernel
def count_outside(values: NDArray, ranges: NDArray) -> int:
    """How many rows have a value below the first row of `ranges`, or above the second."""
    count = 0
    for row in range(values.shape[0]):
        outside = False
        for feature in range(values.shape[1]):
            outside |= (values[row, feature] < ranges[0, feature]) | (values[row, feature] > ranges[1, feature])
        count += outside
    return count
