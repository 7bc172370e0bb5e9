"""Counting values in the cells of a grid, and rows between splitters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.simd.vectors import lanes, load, load_as, load_some, maximum, minimum, store, unary

#: A value counts as this share of its magnitude lower, so that rounding cannot lift it over an edge.
TOLERANCE = 1e-12
STRIP = 256
#: Of a wide vector of float64.
LANES = 8

ceil = unary("ceil")


def feature_ranges(values: NDArray) -> tuple[NDArray, NDArray]:
    """The minimum and maximum of each feature, gaps aside."""
    # Several rows side by side fill the vectors, however few the features.
    d = values.shape[1]
    shape = (math.lcm(d, 128 if d < 128 else 16) // d, d)
    low, high = np.full(shape, np.inf, values.dtype), np.full(shape, -np.inf, values.dtype)
    _widen_range(values.ravel(), low.ravel(), high.ravel())
    return low.min(axis=0).astype(np.float64), high.max(axis=0).astype(np.float64)


@kernel
def _widen_range(values: NDArray, low: NDArray, high: NDArray) -> None:
    """Take in `values`, as rows of the size of `low` and `high`, which is whole vectors. The last may be short."""
    period, width = len(low), lanes(values)
    n = len(values) // period
    # Several rows to a store: LLVM makes a lone compare-and-store a masked one, which is slow on AMD.
    for start in range(0, n, 8):
        length = min(8, n - start)
        for at in range(0, period, width):
            least, most = load(low, at), load(high, at)
            for row in range(length):
                x = load(values, (start + row) * period + at)
                least, most = minimum(x, least), maximum(x, most)
            store(low, at, least)
            store(high, at, most)
    for at in range(len(values) - n * period):
        last = values[n * period + at]
        low[at], high[at] = last if last < low[at] else low[at], last if last > high[at] else high[at]


@inlined
def _cell_numbers(x: Any, scale: Any, first: Any, last: Any) -> Any:
    lowered = minimum(x * (1 - TOLERANCE), x * (1 + TOLERANCE))
    return minimum(maximum(ceil(lowered * scale), first), last)


def count_cells(
    values: NDArray, positions: NDArray, scale: NDArray, runs: NDArray, counts: NDArray, ends: NDArray, rows: NDArray
) -> None:
    """Count each value x in the cell numbered ⌈x · scale⌉, and each gap in its feature's lowest cell.

    `runs` has a row for each feature: its lowest cell's number and index, and how many cells it has.
    """
    n, d = values.shape
    first, start, size = runs.T
    # Narrow rows go several abreast, so that they fill the vectors.
    abreast = 1 if ends.size or d > 64 else LANES // math.gcd(d, LANES)
    layout = np.zeros((4, -(-abreast * d // LANES) * LANES))
    layout[:, : abreast * d].reshape(4, abreast, d).swapaxes(0, 1)[:] = scale, first, first + size - 1, start - first
    whole = n - n % abreast
    for part in (values[:whole].reshape(-1, abreast * d), values[whole:]):
        _count_cells(part, positions, layout, counts, ends, rows)


@kernel
def _count_cells(
    values: NDArray, positions: NDArray, layout: NDArray, counts: NDArray, ends: NDArray, rows: NDArray
) -> None:
    """The loop of `count_cells`.

    `layout` has rows, in whole vectors, for each feature's scale, its lowest and highest cell number, and what turns
    a number into an index. Unless they are empty, `ends` takes each cell's least x and −x, and `rows` their positions.
    """
    n, d = values.shape
    stride, cells = layout.shape[1], np.empty(LANES * STRIP, np.uint32)
    for start in range(0, n, STRIP):
        length = min(STRIP, n - start)
        for feature in range(0, d, LANES):
            present = min(LANES, d - feature)
            scale, first = load(layout, feature), load(layout, stride + feature)
            last, shift = load(layout, 2 * stride + feature), load(layout, 3 * stride + feature)
            for row in range(length):
                at = (start + row) * d + feature
                x = load_as(scale, values, at) if present == LANES else load_some(scale, values, at, present)
                # The next row overwrites the lanes that are not present.
                store(cells, present * row, _cell_numbers(x, scale, first, last) + shift)
            for i in range(np.uintp(present * length)):
                counts[cells[i]] += 1
            for lane in range(present if ends.size else 0):
                for row in range(length):
                    cell = cells[np.uintp(present * row + lane)]
                    value = values[np.uintp(start + row), np.uintp(feature + lane)]
                    if value < ends[cell, 0]:
                        ends[cell, 0], rows[cell, 0] = value, positions[start + row]
                    if -value < ends[cell, 1]:
                        ends[cell, 1], rows[cell, 1] = -value, positions[start + row]


@kernel
def pour(
    moves: NDArray, counts: NDArray, ends: NDArray, rows: NDArray, totals: NDArray, least: NDArray, firsts: NDArray
) -> None:
    """Add cells to those of a coarser grid: `counts` to `totals`, `ends` to `least` and `rows` to `firsts`.

    `moves` has a row for each feature: how many cells make a coarse one; then for each grid, the lowest cell's number
    and index, and how many cells there are. Whatever lies outside the coarse grid goes to its nearest end.
    """
    for feature in range(len(moves)):
        ratio, number, source = moves[feature, 0], moves[feature, 1], moves[feature, 2]
        for i in range(moves[feature, 3]):
            if not counts[source + i]:
                continue
            coarse = -(-(number + i) // ratio) - moves[feature, 4]
            cell = moves[feature, 5] + min(max(coarse, 0), moves[feature, 6] - 1)
            totals[cell] += counts[source + i]
            for side in range(2 if least.size else 0):
                end, row = ends[source + i, side], rows[source + i, side]
                if end < least[cell, side] or (end == least[cell, side] and row < firsts[cell, side]):
                    least[cell, side], firsts[cell, side] = end, row


def splitter_table(values: NDArray, positions: NDArray) -> NDArray:
    """Sorted (value, position) pairs in the form that `find_buckets` searches."""
    table = np.full((1 << len(values).bit_length(), 2), np.inf)
    table[: len(values)] = np.column_stack([values, positions])
    return table


@kernel
def find_buckets(values: NDArray, positions: NDArray, splitters: NDArray, out: NDArray) -> None:
    """Add to `out` the number of (value, position) pairs in `splitters` that sort before each row's.

    The splitters are sorted, and padded with at least one infinity to a power of two.
    """
    for start in range(0, len(values), STRIP):
        step = len(splitters) // 2
        # Level by level, so that the rows' searches overlap.
        while step:
            for row in range(np.uintp(start), np.uintp(min(start + STRIP, len(values)))):
                probe = np.uintp(out[row] + step - 1)
                value, position = splitters[probe, 0], splitters[probe, 1]
                out[row] += step * ((value < values[row]) | ((value == values[row]) & (position < positions[row])))
            step //= 2
